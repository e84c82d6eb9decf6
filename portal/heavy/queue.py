"""Heavy requests wait here for a subprocess, with their bodies on disk, and with no thread or database connection."""

import asyncio
import logging
from collections import Counter
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, contextmanager
from tempfile import SpooledTemporaryFile
from typing import IO

from jobs.api.body_limit import Receive, Send
from jobs.coordination.turns import Turns
from portal.heavy.bodies import MAX_LIGHT_BYTES
from portal.heavy.refusals import Refused
from portal.heavy.subprocesses import Failed, Message, Subprocesses
from slipway.slowdown import stretched

log = logging.getLogger(__name__)

MAX_OF_USER = 16  # that are being received, wait, run or are being answered
MAX_OF_ALL = 128
MAX_WAIT_SECONDS = stretched(20)  # less than the 30 s for which clients try again
_PIECE_BYTES = 2**16


class HeavyQueue:
    """A user's requests run one at a time, so users alternate, and one alone never fills the subprocesses."""

    def __init__(self, subprocesses: Subprocesses) -> None:
        self._subprocesses = subprocesses
        self._present = Counter[str | None]()
        self._turns = Turns(1)

    async def answer(
        self, user: str | None, scope: Message, pieces: AsyncIterator[bytes], receive: Receive, send: Send
    ) -> None:
        """Raises Refused before it has sent anything and, if the queue is full, before it has read `pieces`."""
        with self._place(user), SpooledTemporaryFile(MAX_LIGHT_BYTES) as body:
            async for piece in pieces:
                body.write(piece)
            if start := await self._run(user, scope, body, receive):
                await send(start)
                while piece := body.read(_PIECE_BYTES):
                    await send({"type": "http.response.body", "body": piece, "more_body": True})
                await send({"type": "http.response.body"})

    @contextmanager
    def _place(self, user: str | None) -> Iterator[None]:
        if self._present[user] >= MAX_OF_USER:
            raise Refused(429, f"You have {MAX_OF_USER} heavy requests under way, which is the limit.")
        if self._present.total() >= MAX_OF_ALL:
            raise Refused(429, f"Slipway has {MAX_OF_ALL} heavy requests under way, which is the limit.")
        self._present[user] += 1
        try:
            yield
        finally:
            self._present -= Counter([user])

    async def _run(self, user: str | None, scope: Message, body: IO[bytes], receive: Receive) -> Message | None:
        """None if the client has left by its turn, as a page does at each key that is typed into a search."""
        async with AsyncExitStack() as stack:
            disconnect = asyncio.ensure_future(receive())
            stack.callback(disconnect.cancel)
            try:
                async with asyncio.timeout(MAX_WAIT_SECONDS):
                    await stack.enter_async_context(self._turns.of(user))
                    await stack.enter_async_context(self._subprocesses.free)
            except TimeoutError:
                raise Refused(429, f"This heavy request waited {MAX_WAIT_SECONDS} s for its turn.") from None
            if disconnect.done():
                return None
            try:
                return await asyncio.to_thread(self._subprocesses.answer, scope, body)
            except Failed as error:
                log.error("A subprocess did not answer a request to %s: %s", scope["path"], error)
                raise Refused(503, "The process that answered this heavy request has ended.") from error
