"""A job's code as folders, and what differs between the code of two jobs."""

import difflib
import heapq
import io
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby, islice
from typing import Literal

from jobs.code.parsing import Entry
from jobs.code.reading import JobCode
from jobs.coordination import heavy
from slipway.chunks import order

_MAX_DIFF_BYTES = 2**18  # of one file
_MAX_DIFF_LINES = 2000  # that differ at either end; difflib takes quadratic time
_MAX_LIGHT_DIFF_BYTES = 2**16  # of a page
_CONTEXT = 3


@dataclass(frozen=True)
class Change:
    path: str
    old: Entry | None
    new: Entry | None

    @property
    def change(self) -> Literal["added", "removed", "changed"]:
        return "changed" if self.old and self.new else "added" if self.new else "removed"


def entries(code: JobCode | None, after: str = "") -> Iterator[Entry]:
    heavy.defer_reading_if(lambda: code and code.is_large())
    start = order(after)
    return (entry for entry in (code.entries() if code else ()) if not after or order(entry.path) > start)


def in_folder(found: Iterable[Entry], folder: str) -> Iterator[Entry]:
    """What is directly in it. A folder has the size of all that it holds."""
    prefix = f"{folder}/" if folder else ""
    inside = (entry for entry in found if entry.path.startswith(prefix))
    for name, same in groupby(inside, lambda entry: entry.path.removeprefix(prefix).partition("/")[0]):
        first = next(same)
        if first.path == prefix + name:
            yield first
        else:
            yield Entry(prefix + name, "folder", first.size + sum(entry.size for entry in same), False, "", "")


def start_of(code: JobCode, entry: Entry, count: int) -> bytes:
    start, pieces = b"", code.read(entry)
    while len(start) < count and (piece := next(pieces, b"")):
        start += piece
    return start[:count]


def changes(old: JobCode | None, new: JobCode | None, after: str = "") -> Iterator[Change]:
    olds, news = ((0, entry) for entry in entries(old, after)), ((1, entry) for entry in entries(new, after))
    for path, same in groupby(heapq.merge(olds, news, key=lambda one: order(one[1].path)), lambda one: one[1].path):
        sides = dict(same)
        if len(sides) == 1 or _facts(sides[0]) != _facts(sides[1]):
            yield Change(path, sides.get(0), sides.get(1))


def page(old: JobCode | None, new: JobCode | None, after: str, limit: int) -> tuple[list[Change], bool]:
    found = list(islice(changes(old, new, after), limit + 1))
    sides = (side for change in found for side in (change.old, change.new) if side and side.size <= _MAX_DIFF_BYTES)
    heavy.defer_reading_if(lambda: sum(side.size for side in sides) > _MAX_LIGHT_DIFF_BYTES)
    return found[:limit], len(found) > limit


def patch(old: JobCode | None, new: JobCode | None, change: Change) -> str | None:
    """The hunks of a unified diff. None if a side is binary, or too large to compare."""
    before, after = _lines(old, change.old), _lines(new, change.new)
    if before is None or after is None:
        return None
    # Most edits are small, and so are cheap once the lines that begin and end both sides are set aside.
    start = max(_shared(before, after) - _CONTEXT, 0)
    end = max(_shared(before[start:][::-1], after[start:][::-1]) - 2 * _CONTEXT, 0)
    before, after = before[start : len(before) - end], after[start : len(after) - end]
    if before and after and max(len(before), len(after)) > _MAX_DIFF_LINES:
        return None
    lines = []
    for hunk in difflib.SequenceMatcher(None, before, after).get_grouped_opcodes(_CONTEXT):
        (_, old_first, _, new_first, _), (_, _, old_end, _, new_end) = hunk[0], hunk[-1]
        lines.append(f"@@ -{_span(start, old_first, old_end)} +{_span(start, new_first, new_end)} @@\n")
        for tag, old_first, old_end, new_first, new_end in hunk:
            lines += [f"{' ' if tag == 'equal' else '-'}{line}" for line in before[old_first:old_end]]
            lines += [f"+{line}" for line in after[new_first:new_end] if tag != "equal"]
    return "".join(line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in lines)


def _span(start: int, first: int, end: int) -> str:
    return f"{start + first + (end > first)},{end - first}"


def _shared(one: list[str], other: list[str]) -> int:
    return next((at for at, (a, b) in enumerate(zip(one, other, strict=False)) if a != b), min(len(one), len(other)))


def _facts(entry: Entry) -> tuple[object, ...]:
    return entry.kind, entry.size, entry.executable, entry.link, entry.digest


def _lines(code: JobCode | None, entry: Entry | None) -> list[str] | None:
    if not code or not entry or entry.kind != "file":
        return [f"{entry.link}\n"] if entry and entry.link else []
    if entry.size > _MAX_DIFF_BYTES or b"\0" in (content := b"".join(code.read(entry))):
        return None
    return io.StringIO(content.decode(errors="replace"), newline="\n").readlines()
