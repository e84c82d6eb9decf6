"""Stands before Django, and decides when and where each request runs."""

import asyncio
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from django.core.exceptions import RequestAborted

from jobs.api.body_limit import Application, Receive, Send, declared_size
from jobs.coordination import heavy
from jobs.coordination.turns import Turns
from jobs.streaming.streams import in_database
from portal.heavy.bodies import MAX_LIGHT_BYTES, Body, is_heavy
from portal.heavy.queue import HeavyQueue
from portal.heavy.refusals import Refused
from portal.heavy.senders import Credentials
from portal.heavy.subprocesses import Message

LIGHT_AT_ONCE = 4  # of one token or browser; the connection pool has ten
_LONGEST_TURN_SECONDS = 1  # a light request that takes longer is waiting, as for a pod


class FairShare:
    def __init__(self, django: Application, queue: HeavyQueue) -> None:
        self._django, self._queue = django, queue
        self._light_turns = Turns(LIGHT_AT_ONCE)
        self._intake_turns = Turns(1)  # for the little that a heavy request costs this process

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._django(scope, receive, send)
        credentials = Credentials.of(scope)
        body = Body(receive, pace=self._intake_turns.of(credentials))
        with suppress(RequestAborted):
            try:
                await self._answer(credentials, body, scope, receive, send)
            except Refused as refusal:
                await _refuse(refusal, body, scope, send)

    async def _answer(self, credentials: Credentials, body: Body, scope: Message, receive: Receive, send: Send) -> None:
        if _is_reading(scope):  # its body means nothing, and its answer may be a stream
            if await self._answer_here(credentials, scope, receive, send):
                return
            body.has_more = False
        elif declared_size(scope) <= MAX_LIGHT_BYTES:
            await body.read_start()
            if not is_heavy(body.start) and await self._answer_here(credentials, scope, body.again(), send):
                return
        async with self._intake_turns.of(credentials):
            user = await in_database(credentials.user_id)
        await self._queue.answer(user, scope, body.pieces(), receive, send)

    async def _answer_here(self, credentials: Credentials, scope: Message, receive: Receive, send: Send) -> bool:
        """False if the view found the request heavy. Then nothing has been sent."""
        end_turn = await self._take_turn(credentials) if any(credentials) else lambda: None
        deferral = heavy.Deferral(_is_reading(scope))

        async def send_unless_deferred(message: Mapping[str, Any]) -> None:
            deferral.is_possible = False
            end_turn()
            if not deferral.is_wanted:
                await send(message)

        previous = heavy.current.set(deferral)
        try:
            await self._django(scope, receive, send_unless_deferred)
        finally:
            heavy.current.reset(previous)
            end_turn()
        return not deferral.is_wanted

    async def _take_turn(self, credentials: Credentials) -> Callable[[], None]:
        turns = self._light_turns.of(credentials)
        await turns.acquire()

        def end() -> None:
            if not timer.cancelled():
                timer.cancel()
                turns.release()

        timer = asyncio.get_running_loop().call_later(_LONGEST_TURN_SECONDS, end)
        return end


def _is_reading(scope: Message) -> bool:
    return scope["method"] in ("GET", "HEAD")


async def _refuse(refusal: Refused, body: Body, scope: Message, send: Send) -> None:
    response = refusal.response(scope["path"], is_reading=_is_reading(scope))
    headers = [(name.encode(), value.encode()) for name, value in response.items()]
    await send({"type": "http.response.start", "status": response.status_code, "headers": headers})
    await send({"type": "http.response.body", "body": response.content, "more_body": True})
    # Most clients send all of a body before they read the answer, and uvicorn would take the rest at any speed.
    if declared_size(scope):
        with suppress(Refused):
            async for _ in body.pieces():
                pass
    await send({"type": "http.response.body"})
