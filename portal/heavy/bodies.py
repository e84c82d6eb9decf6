"""Receives a request's body, and tells a heavy one from a light one without parsing it."""

import asyncio
import re
from collections.abc import AsyncIterator, Mapping
from typing import Any

from django.core.exceptions import RequestAborted

from jobs.api.body_limit import Receive
from portal.heavy.refusals import Refused
from slipway.slowdown import stretched

MAX_LIGHT_BYTES = 128 * 2**10
_MAX_LIGHT_VALUES = 2000
_BYTES_A_SECOND = 128 * 2**20  # of one sender's heavy bodies together, so that copying them leaves the loop free
_LONGEST_SILENCE_SECONDS = stretched(60)
_SEPARATORS = (b",", b"\n", b"\r", b"%2C", b"%0A")  # of JSON and YAML, and as a form encodes them
_ANCHOR, _ALIAS = re.compile(rb"[\s\[,]&\w"), re.compile(rb"[\s\[,]\*\w")


def is_heavy(body: bytes) -> bool:
    """It may err towards heavy, which only changes where the request runs."""
    if len(body) > MAX_LIGHT_BYTES or max(map(body.count, _SEPARATORS)) > _MAX_LIGHT_VALUES:
        return True
    return bool(_ANCHOR.search(body) and _ALIAS.search(body))  # a few lines of YAML can stand for 100,000 values


class Body:
    def __init__(self, receive: Receive, pace: asyncio.Semaphore) -> None:
        self._receive, self._pace = receive, pace
        self.start, self.has_more = b"", True

    async def read_start(self) -> None:
        """All of it, if it is of a light size."""
        while self.has_more and len(self.start) <= MAX_LIGHT_BYTES:
            self.start += await self._next()

    def again(self) -> Receive:
        """For Django, once all has been read."""
        unread = [{"type": "http.request", "body": self.start}]

        async def receive() -> Mapping[str, Any]:
            return unread.pop() if unread else await self._receive()

        return receive

    async def pieces(self) -> AsyncIterator[bytes]:
        yield self.start
        while self.has_more:
            yield (piece := await self._next())
            if self.has_more:
                async with self._pace:
                    await asyncio.sleep(len(piece) / _BYTES_A_SECOND)

    async def _next(self) -> bytes:
        try:
            async with asyncio.timeout(_LONGEST_SILENCE_SECONDS):
                message = await self._receive()
        except TimeoutError:
            self.has_more = False
            raise Refused(408, f"No more of the request's body came for {_LONGEST_SILENCE_SECONDS} s.") from None
        if message["type"] == "http.disconnect":
            raise RequestAborted
        self.has_more = message.get("more_body", False)
        return bytes(message.get("body", b""))
