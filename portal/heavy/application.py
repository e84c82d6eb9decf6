"""Stands before Django, and decides when and where each request runs."""

import asyncio
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any

from django.core.exceptions import RequestAborted

from jobs.api.body_limit import Application, Receive, Send, declared_size
from jobs.coordination import database, heavy
from jobs.coordination.turns import Turns
from jobs.streaming.streams import in_database
from portal.heavy.bodies import MAX_LIGHT_BYTES, Body, is_heavy
from portal.heavy.queue import HeavyQueue
from portal.heavy.refusals import Refused
from portal.heavy.senders import Credentials
from portal.heavy.subprocesses import Message

_LIGHT_AT_ONCE = 3  # of one token or browser; the connection pool has ten
# For so long a light request runs without others of its sender. Two busy threads keep the GIL between them.
_ALONE_SECONDS = 0.5


class FairShare:
    def __init__(self, django: Application, queue: HeavyQueue) -> None:
        self._django, self._queue = django, queue
        self._light_turns, self._alone_turns = Turns(_LIGHT_AT_ONCE), Turns(1)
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
        """False if the view found the request heavy. Then nothing has been sent.

        Its turn ends when its response starts, or when it gives back its database connection in order to wait.
        """
        deferral = heavy.Deferral(_is_reading(scope))
        turn = await self._take_turn(credentials) if any(credentials) else ExitStack()

        async def send_unless_deferred(message: Mapping[str, Any]) -> None:
            deferral.is_possible = False
            turn.close()
            if not deferral.is_wanted:
                await send(message)

        with turn, ExitStack() as variables:
            end_turn = partial(asyncio.get_running_loop().call_soon_threadsafe, turn.close)
            variables.callback(database.on_release.reset, database.on_release.set(end_turn))
            variables.callback(heavy.current.reset, heavy.current.set(deferral))
            await self._django(scope, receive, send_unless_deferred)
        return not deferral.is_wanted

    async def _take_turn(self, credentials: Credentials) -> ExitStack:
        """Closing the result ends the turn, and may be repeated."""
        light_turn, alone_turn = self._light_turns.of(credentials), self._alone_turns.of(credentials)
        with ExitStack() as turn:
            alone = turn.enter_context(ExitStack())
            await light_turn.acquire()
            turn.callback(light_turn.release)
            await alone_turn.acquire()
            alone.callback(alone_turn.release)
            turn.callback(asyncio.get_running_loop().call_later(_ALONE_SECONDS, alone.close).cancel)
            return turn.pop_all()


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
