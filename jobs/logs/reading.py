"""Stored logs, of one replica or of a whole attempt in the order in which they arrived."""

import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from jobs.logs import archive
from jobs.logs.cursor import Line
from jobs.models import LogChunk, Replica

MAX_UNFINISHED = 16  # lines that are shown live
_PAGE_CHUNKS = 200
_PAGE_BYTES = 2**20


@dataclass(frozen=True)
class Page:
    pieces: list[tuple[str, str]]  # a replica's name, and whole lines that it printed
    cursor: int  # to go on from, in the same direction
    more: bool

    def text(self, *, named: bool) -> str:
        if not named:
            return "".join(text for _, text in self.pieces)
        return "".join(f"[{name}] {line}\n" for name, text in self.pieces for line in text.split("\n")[:-1])


@dataclass(frozen=True)
class Selection:
    """Which lines are wanted, and how. The default is all of them, as they were printed."""

    since: datetime | None = None
    timestamps: bool = False
    first_chunk: int = 0
    skipped: int = 0  # lines of that chunk

    @property
    def cursor(self) -> int:
        """To read from."""
        return max(self.first_chunk - 1, 0)

    def apply(self, chunk: archive.Chunk) -> str:
        if not (self.since or self.timestamps or chunk.pk == self.first_chunk):
            return chunk.text
        lines = _timed(chunk.text, chunk.times)[self.skipped if chunk.pk == self.first_chunk else 0 :]
        # A line whose time is not known, such as a gap marker, may be from after `since`.
        kept = (line for line in lines if not (self.since and line.at and line.at < self.since))
        return "".join(f"{_timestamp(line.at) if self.timestamps else ''}{line.text}\n" for line in kept)


EVERYTHING = Selection()


def select(replicas: Sequence[Replica], last: int | None, since: datetime | None, timestamps: bool) -> Selection:
    """`last` counts the lines of all these replicas together."""
    cursor, more = 0, True
    while last is not None and more:
        taken, more = _chunks_of_page([replica.pk for replica in replicas], cursor, backwards=True)
        for chunk in archive.load(LogChunk.objects.filter(pk__in=taken).reverse()):
            cursor, last = chunk.pk, last - chunk.text.count("\n")
            if last <= 0:
                return Selection(since, timestamps, cursor, -last)
    return Selection(since, timestamps)


def read(
    replicas: Sequence[Replica], cursor: int = 0, *, backwards: bool = False, selection: Selection = EVERYTHING
) -> Page:
    """About a MiB after the cursor or, backwards, before it. 0 is the start or, backwards, the end."""
    names = {replica.pk: replica.name for replica in replicas}
    taken, more = _chunks_of_page(list(names), cursor, backwards)
    chunks = archive.load(LogChunk.objects.filter(pk__in=taken))
    pieces = [(names[chunk.replica], text) for chunk in chunks if (text := selection.apply(chunk))]
    return Page(pieces, taken[-1] if taken else cursor, more)


def unfinished(replicas: Sequence[Replica]) -> list[tuple[str, str]]:
    """A replica's name and a line that it has yet to end, such as a progress bar."""
    return [(replica.name, line) for replica in replicas for line in replica.unfinished.split("\n")[:-1]]


def last_line(replica: Replica) -> str:
    last = archive.load(replica.chunks.filter(archive.HAS_TEXT).reverse()[:1])
    text = replica.unfinished or "".join(chunk.text for chunk in last)
    return text.rstrip().rpartition("\n")[2]


def tail(replica: Replica, lines: int = 40) -> str:
    return "\n".join(read([replica], backwards=True).text(named=False).split("\n")[-lines - 1 :])


def timed_pages(replica: Replica, *, backwards: bool = False) -> Iterator[list[Line]]:
    """At least one. The lines of each are in the order in which they were printed."""
    cursor, more = 0, True
    while more:
        taken, more = _chunks_of_page([replica.pk], cursor, backwards)
        chunks = archive.load(LogChunk.objects.filter(pk__in=taken))
        yield [line for chunk in chunks for line in _timed(chunk.text, chunk.times)]
        cursor = taken[-1] if taken else cursor


def _chunks_of_page(replica_ids: list[int], cursor: int, backwards: bool) -> tuple[list[int], bool]:
    """Their ids, and whether more follow."""
    chunks = LogChunk.objects.filter(archive.HAS_TEXT, replica__in=replica_ids)
    if backwards:
        chunks = (chunks.filter(pk__lt=cursor) if cursor else chunks).reverse()
    else:
        chunks = chunks.filter(pk__gt=cursor)
    listed = list(chunks.annotate(size=archive.SIZE).values_list("pk", "size")[: _PAGE_CHUNKS + 1])
    taken, total = [], 0
    for pk, size in listed[:_PAGE_CHUNKS]:
        taken.append(pk)
        if (total := total + size) >= _PAGE_BYTES:
            break
    return taken, len(listed) > len(taken)


def _timestamp(moment: datetime | None) -> str:
    return moment.isoformat(timespec="microseconds").replace("+00:00", "Z ") if moment else "- "


def _timed(text: str, packed: bytes) -> list[Line]:
    texts = text.split("\n")[:-1]
    # Counted from the end, since masking a secret of several lines leaves fewer lines than times.
    times = ([0] * len(texts) + [nanos for (nanos,) in struct.iter_unpack("<q", packed)])[-len(texts) :]
    moments = (datetime.fromtimestamp(nanos / 1e9, UTC) if nanos else None for nanos in times)
    return list(map(Line, texts, moments))
