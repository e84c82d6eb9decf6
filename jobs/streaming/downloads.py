"""Logs and outputs as responses. However large, they take little memory and hold no database connection."""

import asyncio
import re
from collections.abc import AsyncIterator, Generator, Iterator, Mapping, Set
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractAsyncContextManager, nullcontext
from threading import Timer
from typing import Any, TypeVar

from asgiref.sync import sync_to_async
from django.db import connections
from django.http import HttpResponse, HttpResponseBase, StreamingHttpResponse
from django.utils.http import content_disposition_header

from jobs.coordination.turns import Turns
from jobs.logs import reading
from jobs.logs.following import LogPosition
from jobs.models import Job, Replica
from jobs.storage import output_content
from jobs.storage.output_content import Range
from jobs.streaming.access import Access
from jobs.streaming.streams import Batch, stream
from slipway.slowdown import stretched

R = TypeVar("R", bound=HttpResponseBase)

_FIRST_READ_TIMEOUT = stretched(10)
_TEXT = "text/plain; charset=utf-8"
_BYTES = "application/octet-stream"
_UNSAFE = re.compile(r"[^\w.+=@ -]")
_RANGE = re.compile(r"bytes=([0-9]{0,18})-([0-9]{0,18})", re.IGNORECASE)
_code_turns = Turns(4)


class RangeBeyondEnd(Exception):
    def __init__(self, size: int) -> None:
        super().__init__(f"The file has {size:,} bytes, so that range holds none.")
        self.size = size


def whole_log(request: Any, job: Job, replicas: list[Replica], selection: reading.Selection) -> HttpResponseBase:
    """What these replicas of one attempt have printed so far. Of several, each line starts with its replica's name."""
    named = len(replicas) > 1
    # A moving bar comes last, without a newline. Any other unfinished line could end in half a number.
    bars = [(name, f"{line}\n") for name, line in reading.unfinished(replicas) if "\r" in line]
    end = reading.Page(bars, 0, more=False).text(named=named).removesuffix("\n")
    cursor = selection.cursor

    def next_page() -> Batch:
        nonlocal cursor
        page = reading.read(replicas, cursor, selection=selection)
        cursor = page.cursor
        return Batch(page.text(named=named) + ("" if page.more else end), more=page.more, last=not page.more)

    def read(_: Set[str]) -> Batch:
        return unsent.pop() if unsent else next_page()

    unsent = [next_page()]  # before the response starts, so that a failure of the storage gets its status
    if unsent[0].last:
        return _as_untrusted(HttpResponse(unsent[0].text, content_type=_TEXT))
    return _as_untrusted(stream(request, read, teams=[job.team_id], channels=set(), content_type=_TEXT))


def followed_log(
    request: Any, job: Job, replica: str, attempt: int | None, selection: reading.Selection
) -> HttpResponseBase:
    """One attempt's log to its end or, with none named, the latest's and all that follow until the job ends."""
    first = attempt or max(job.attempt_count, 1)
    position = LogPosition(job.pk, first, replica, selection.cursor, attempt is not None, selection)

    def read(_: Set[str]) -> Batch:
        update = position.read()
        named = not replica and update.attempt is not None and update.attempt.replicas.count() > 1
        return Batch(update.page.text(named=named), update.more, update.last)

    channels = {f"job:{job.pk}", f"log:{job.pk}"}
    return _as_untrusted(
        stream(request, read, teams=[job.team_id], channels=channels, content_type=_TEXT, min_interval=0.05)
    )


def output(request: Any, job: Job, path: str) -> HttpResponseBase:
    """One file, or the range of it that the request names."""
    wanted = requested_range(request.headers)
    content = output_content.read(job, path, wanted)
    is_part = wanted is not None and wanted.version in ("", content.version)
    if is_part and not content.count:
        content.pieces.close()
        raise RangeBeyondEnd(content.size)
    response = attachment(request, job, content.pieces, path.rpartition("/")[2], size=content.count)
    response["Accept-Ranges"], response["ETag"] = "bytes", f'"{content.version}"'
    if is_part:
        response.status_code = 206
        response["Content-Range"] = f"bytes {content.first}-{content.first + content.count - 1}/{content.size}"
    return response


def requested_range(headers: Mapping[str, str]) -> Range | None:
    """As RFC 9110 allows, several ranges and one that makes no sense are passed over, and the whole file is sent."""
    if not (found := _RANGE.fullmatch(headers.get("Range", "").strip())):
        return None
    first, last = (int(number) if number else None for number in found.groups())
    if (first, last) == (None, None) or (first is not None and last is not None and last < first):
        return None
    if "If-Range" not in headers:
        return Range(first, last)
    # A date or a weak tag cannot prove that the file is the same.
    tag = re.fullmatch(r'"([0-9a-f]{1,64})"', headers["If-Range"].strip())
    return Range(first, last, tag[1]) if tag else None


def stored_code(
    request: Any, job: Job, content: Iterator[bytes], filename: str, content_type: str = _BYTES, *, size: int
) -> HttpResponseBase:
    """A user's downloads take turns, since each reads from the database, and holds some MiB."""
    pieces = (piece for piece in content)
    return attachment(request, job, pieces, filename, content_type, size=size, turn=_code_turns.of(request.user.pk))


def attachment(
    request: Any,
    job: Job,
    content: Generator[bytes, None, None],
    filename: str,
    content_type: str = _BYTES,
    *,
    size: int | None = None,
    turn: AbstractAsyncContextManager[None] | None = None,
    first_read_timeout: float = _FIRST_READ_TIMEOUT,
) -> HttpResponseBase:
    pieces = _read_in_thread(content, Access(request, [job.team_id]), first_read_timeout, turn or nullcontext())
    response = StreamingHttpResponse(pieces, content_type=content_type)
    if size is not None:
        response["Content-Length"] = size
    return _as_untrusted(response, filename)


def _read_in_thread(
    content: Generator[bytes, None, None],
    access: Access,
    first_read_timeout: float,
    turn: AbstractAsyncContextManager[None],
) -> AsyncIterator[bytes]:
    # If the client left while the pod was starting, nothing will ever read `content`, so nothing would close it.
    close_if_unread = Timer(first_read_timeout, content.close)
    close_if_unread.daemon = True
    close_if_unread.start()

    def read_if_allowed() -> bytes | None:
        piece = next(content, None)
        try:
            access.require()
        finally:
            connections.close_all()
        return piece

    async def pieces() -> AsyncIterator[bytes]:
        close_if_unread.cancel()
        thread = ThreadPoolExecutor(1, "download")  # one, so that closing waits for a read that is under way
        try:
            await sync_to_async(connections.close_all)()
            async with turn:
                while (piece := await asyncio.wrap_future(thread.submit(read_if_allowed))) is not None:
                    yield piece
        finally:
            thread.submit(content.close)
            thread.shutdown(wait=False)

    return pieces()


def _as_untrusted(response: R, filename: str = "") -> R:
    """A job wrote this content, so no browser may take it for a page of the portal."""
    response["X-Content-Type-Options"] = "nosniff"
    response["Content-Security-Policy"] = "sandbox; default-src 'none'"
    response["Cache-Control"] = "no-store"
    if filename:
        safe = _UNSAFE.sub("_", filename)[-150:].strip(". ") or "output"
        response["Content-Disposition"] = str(content_disposition_header(True, safe))
    return response
