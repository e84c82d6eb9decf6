"""Streaming responses. A stream takes a database connection for each read, and holds none between reads."""

import asyncio
import re
from collections.abc import AsyncIterator, Callable, Collection, Set
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any, TypeVar

from asgiref.sync import sync_to_async
from django.db import connections
from django.http import StreamingHttpResponse

from jobs.coordination.turns import Turns
from jobs.streaming.access import Access
from jobs.streaming.hub import hub

T = TypeVar("T")

EVENT_STREAM = "text/event-stream"
_KEEP_ALIVE_SECONDS = 15  # well within the idle time-outs of proxies
# Fewer than the connection pool has, so that streams never keep a submission waiting.
_read_threads = ThreadPoolExecutor(4, "streams")
_read_turns = Turns(2)  # so that one user's streams leave threads to the others'
_backlog_turns = Turns(1)  # for reads of page after page, which keep a thread busy


@dataclass(frozen=True)
class Batch:
    text: str = ""
    more: bool = False  # read again at once
    last: bool = False


def event(name: str, data: str, cursor: object = None) -> str:
    """One server-sent event. Each line of the data gets its own field, so that no text can end the event."""
    lines = [f"event: {name}", *(f"data: {line}" for line in re.split(r"\r\n|\r|\n", data))]
    return "\n".join(lines if cursor is None else [f"id: {cursor}", *lines]) + "\n\n"


def stream(
    request: Any,
    read: Callable[[Set[str]], Batch],
    *,
    teams: Collection[int],
    channels: Set[str],
    content_type: str = EVENT_STREAM,
    min_interval: float = 0,
) -> StreamingHttpResponse:
    """Calls `read` with the updated channels, at most every `min_interval` seconds. A poll passes all channels.

    It ends when `read` says so, or when the request's user may no longer see all of `teams`.
    """
    access, user_id = Access(request, teams), request.user.pk

    def read_if_allowed(updated: Set[str]) -> Batch:
        if content_type != EVENT_STREAM:
            access.require()
        elif not access.is_valid():
            return Batch(last=True)
        return read(updated)

    async def read_in_turn(updated: Set[str], *, has_backlog: bool) -> Batch:
        async with _backlog_turns.of(user_id) if has_backlog else nullcontext(), _read_turns.of(user_id):
            return await in_database(read_if_allowed, updated)

    async def body() -> AsyncIterator[str]:
        await sync_to_async(connections.close_all)()  # Django would keep the view's until the stream ends
        keep_alive = ":\n\n" if content_type == EVENT_STREAM else ""
        batch = Batch(more=content_type != EVENT_STREAM)  # a download may begin with a backlog
        with hub().listen(channels) as listener:
            while True:
                updated = await listener.wait(_KEEP_ALIVE_SECONDS)
                batch = Batch() if updated is None else await read_in_turn(updated, has_backlog=batch.more)
                if text := batch.text or keep_alive:
                    yield text
                if batch.last:
                    return
                if batch.more:
                    listener.wake(updated or set())
                elif min_interval:
                    await asyncio.sleep(min_interval)

    headers = {"Cache-Control": "no-store", "X-Accel-Buffering": "no"}
    return StreamingHttpResponse(body(), content_type=content_type, headers=headers)


async def in_database(function: Callable[..., T], *arguments: Any) -> T:
    """Runs it in a thread, and gives its database connection back."""

    def run() -> T:
        try:
            return function(*arguments)
        finally:
            connections.close_all()

    return await sync_to_async(run, thread_sensitive=False, executor=_read_threads)()
