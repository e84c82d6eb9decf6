"""Reads a time-stamped log stream from where the last one ended, with nothing doubled. Pure."""

import codecs
import re
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache

GAP = "[Slipway: some lines may be missing here; the cluster no longer had them, or they came too fast.]\n"
LONGEST_LINE = 64 * 1024

_STAMP = re.compile(r"(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d)(?:\.(\d{1,9}))?(Z|[+-]\d\d:\d\d) ")
_SECOND = 10**9
_CANNOT_FOLLOW = "failed to create fsnotify watcher: too many open files"
# The kubelet writes an error into the stream itself, straight after a last line that has no newline.
_KUBELET_ERROR = re.compile(
    r'rpc error: code = NotFound desc = [a-z ]{1,60} container "[0-9a-f]{64}": .*'
    r'|failed to [a-z ]{1,60} "/var/log/pods/[^"]+": .*'
    rf"|{_CANNOT_FOLLOW}$"
)


@dataclass(frozen=True)
class Cursor:
    """How many lines have been taken of the last two seconds.

    Kubernetes resumes a log at a whole second. A time alone would not do: lines share one, and stdout and stderr are
    stamped apart, so that neighbouring lines can be out of order.
    """

    nanos: int = 0  # the latest time taken
    count: int = 0  # lines of its second
    earlier: int = 0  # lines of the second before

    @property
    def since(self) -> str:
        return datetime.fromtimestamp(self.nanos // _SECOND - 1, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")

    def seconds_to(self, nanos: int) -> int:
        return nanos // _SECOND - self.nanos // _SECOND

    def past(self, nanos: int) -> "Cursor":
        ahead = self.seconds_to(nanos)
        if ahead > 0:
            return Cursor(nanos, 1, self.count if ahead == 1 else 0)
        return Cursor(max(nanos, self.nanos), self.count + (ahead == 0), self.earlier + (ahead == -1))


class Reader:
    """For one stream, which must begin at the cursor's `since` or before it, or else has a gap."""

    def __init__(self, cursor: Cursor) -> None:
        self.cursor = self._began_at = cursor
        self._repeats = cursor.count + cursor.earlier  # lines that come before anything is new
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._unfinished = ""
        self._continued: int | None = None  # the time of an overlong line whose rest is still to come
        self._has_lines = False

    @property
    def has_news(self) -> bool:
        """Whether the program has printed anything past the first cursor, be it only the start of a line."""
        return self.cursor != self._began_at or self._is_within_a_line

    @property
    def is_kubelet_error(self) -> bool:
        """Whether all that came is the kubelet's own words, which it sends with status 200 when a log is gone."""
        return bool(self._unfinished) and not (self._has_lines or self._is_within_a_line)

    @property
    def is_snapshot(self) -> bool:
        """Whether the kubelet sent what it had and could not wait for more, as on a node that is out of inotify."""
        return self._unfinished.endswith(_CANNOT_FOLLOW)

    @property
    def lacks_its_start(self) -> bool:
        """Whether none has come of the lines that had to be repeated."""
        return bool(self._repeats) and not self._has_lines

    @property
    def _is_within_a_line(self) -> bool:
        return self._continued is not None or bool(_STAMP.match(self._unfinished))

    def feed(self, data: bytes, *, final: bool = False) -> str:
        """The new, whole lines in `data`. At the stream's end, a last line needs no newline."""
        text = self._unfinished + self._decoder.decode(data, final).replace("\0", "\ufffd")
        *lines, self._unfinished = text.split("\n")
        if final and self._unfinished:
            lines.append(_KUBELET_ERROR.sub("", self._unfinished))
            self._unfinished = ""
        taken: list[str] = []
        for line in lines:
            self._take(self._cut(line, taken), taken)
            self._continued = None
        self._unfinished = self._cut(self._unfinished, taken)
        return "".join(taken)

    def _cut(self, line: str, taken: list[str]) -> str:
        while len(line) > LONGEST_LINE:
            self._continued = self._take(line[:LONGEST_LINE], taken)
            line = line[LONGEST_LINE:]
        return line

    def _take(self, line: str, taken: list[str]) -> int | None:
        nanos = self._continued
        if nanos is None:
            if not (stamp := _STAMP.match(line)):
                return None  # the kubelet's own words
            nanos = _seconds(stamp[1] + stamp[3]) * _SECOND + int((stamp[2] or "").ljust(9, "0"))
            line, self._has_lines = line[stamp.end() :], True
        if self._repeats:
            if nanos <= self.cursor.nanos:
                self._repeats -= self.cursor.seconds_to(nanos) >= -1
                return nanos
            self._repeats = 0
            taken.append(GAP)
        self.cursor = self.cursor.past(nanos)
        taken.append(line + "\n")
        return nanos


@lru_cache(maxsize=64)
def _seconds(time: str) -> int:
    return int(datetime.fromisoformat(time).timestamp())
