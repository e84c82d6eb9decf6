"""The files of a job or a template: its stored code, with its inline files laid over that."""

import gzip
import heapq
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import Any

from jobs.blobs import store
from jobs.code.parsing import Entry, entries_of
from jobs.models import Code, CodeChunk, Job, Template
from slipway.chunks import PART_BYTES, digest_of, digest_of_parts, order, padded
from slipway.spec import File, unpack

_PAGE = 32
_MAX_LIGHT_FILES = 1000
_MAX_LIGHT_BUNDLE_BYTES = 768 * 2**10
_END_OF_ARCHIVE = gzip.compress(bytes(1024), mtime=0)


class Expired(Exception):
    def __init__(
        self, message: str = "Its code is no longer stored, since nothing had used it for a long time."
    ) -> None:
        super().__init__(message)


@dataclass
class JobCode:
    stored: Code | None
    bundle: bytes = b""

    def entries(self) -> Iterator[Entry]:
        inline = sorted((_inline_entry(path, file) for path, file in self._inline.items()), key=_order)
        stored = stored_entries(self.stored.team_id, self.stored.chunks) if self.stored else ()
        return (next(same) for _, same in groupby(heapq.merge(inline, stored, key=_order), _order))

    def find(self, path: str) -> Entry | None:
        found = next((entry for entry in self.entries() if _order(entry) >= order(path)), None)
        return found if found and found.path == path else None

    def read(self, entry: Entry) -> Iterator[bytes]:
        if entry.position is None:
            content = self._inline[entry.path].content
            yield from (content[start : start + PART_BYTES] for start in range(0, len(content), PART_BYTES))
        elif entry.parts:
            for number, part in enumerate(self._chunks(entry.position + 1, entry.position + 1 + entry.parts)):
                yield gzip.decompress(part)[: entry.size - number * PART_BYTES]
        else:
            [chunk] = self._chunks(entry.position, entry.position + 1)
            yield gzip.decompress(chunk)[entry.offset : entry.offset + entry.size]

    def is_large(self) -> bool:
        """Whether listing it is heavy."""
        return is_large_bundle(self.bundle) or bool(self.stored and self.stored.file_count > _MAX_LIGHT_FILES)

    @property
    def archive_size(self) -> int:
        return (self.stored.stored_size if self.stored else 0) + len(self.bundle or _END_OF_ARCHIVE)

    def archive(self, start: int = 0) -> Iterator[bytes]:
        """A .tar.gz, from that byte on. Of a path that comes twice, tar keeps the later, inline file."""
        first = 0
        for (size,) in _rows(self.stored.team_id, self.stored.chunks, "stored_size") if self.stored and start else ():
            if start < size:
                break
            first, start = first + 1, start - size
        for chunk in self._chunks(first, None):
            yield chunk[start:]
            start = 0
        yield (self.bundle or _END_OF_ARCHIVE)[start:]

    @cached_property
    def _inline(self) -> dict[str, File]:
        return unpack(self.bundle) if self.bundle else {}

    def _chunks(self, first: int, end: int | None) -> Iterator[bytes]:
        if self.stored:
            yield from store.read([pk for (pk,) in _rows(self.stored.team_id, self.stored.chunks[first:end], "blob")])


def code_of(source: Job | Template) -> JobCode | None:
    """Raises Expired."""
    if isinstance(source, Job) and source.files_removed_at:
        raise Expired(files_removed(source))
    bundle = bytes(source.bundle.archive) if source.bundle else b""
    if not (digest := source.spec.get("code")):
        return JobCode(None, bundle) if bundle else None
    if stored := Code.objects.filter(team=source.team_id, digest=digest).first():
        return JobCode(stored, bundle)
    raise Expired


def is_large_bundle(bundle: bytes) -> bool:
    """A gzip stream ends with its size, in which each file counts for at least 512 bytes."""
    return int.from_bytes(bundle[-4:], "little") > _MAX_LIGHT_BUNDLE_BYTES


def files_removed(job: Job) -> str:
    return f"The job's files were removed on {job.files_removed_at:%Y-%m-%d}, at the end of their term."


def stored_entries(team_id: int, digests: Sequence[str]) -> Iterator[Entry]:
    return entries_of(digests, _rows(team_id, digests, "size", "entries"))


def _rows(team_id: int, digests: Sequence[str], *fields: str) -> Iterator[Any]:
    step = _PAGE if "entries" in fields else 1000
    for start in range(0, len(digests), step):
        page = digests[start : start + step]
        found = CodeChunk.objects.filter(team=team_id, digest__in=page).values_list("digest", *fields)
        rows = {row[0]: row[1:] for row in found}
        if not rows.keys() >= set(page):
            raise Expired
        yield from (rows[digest] for digest in page)


def _order(entry: Entry) -> list[str]:
    return order(entry.path)


def _inline_entry(path: str, file: File) -> Entry:
    size = len(file.content)
    parts = (digest_of(padded(file.content[start : start + PART_BYTES])) for start in range(0, size, PART_BYTES))
    digest = digest_of_parts(parts) if size > PART_BYTES else digest_of(file.content)
    return Entry(path, "file", size, file.executable, "", digest)
