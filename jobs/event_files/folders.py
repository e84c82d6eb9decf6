"""Lists and reads event files through a shell in a pod. It may be the job's own, so its answers are bounded."""

import re
import time
from dataclasses import dataclass
from pathlib import PurePosixPath

from jobs.kube.errors import ClusterError
from jobs.kube.helper_pods import HelperPod
from slipway.slowdown import stretched

_BLOCK, _BLOCKS = 2**14, 256  # 4 MiB at a time
_MAX_LISTING_BYTES = 2**20
_COMMAND_SECONDS = stretched(60)
# No path holds two slashes in a row, whereas one may hold a line end. A checkpoint that vanishes meanwhile fails find.
_LIST = """for needed in find stat dd; do command -v $needed >/dev/null || exit; done; cd "$1" || exit
find . -maxdepth 8 -type f -name '*tfevents*' -exec stat -c '%s %Y %n//' {} + || true"""
_LISTED = re.compile(r"(\d{1,18}) (\d{1,11}) \./([^\0]{1,1000}?)//\n")
_TIME_IN_NAME = re.compile(r"tfevents\.(\d{10})\b")


@dataclass(frozen=True)
class EventFile:
    path: str
    size: int
    modified: int  # seconds since 1970

    @property
    def opened(self) -> int:
        named = _TIME_IN_NAME.search(self.path)
        return min(int(named[1]), self.modified) if named else self.modified

    @property
    def folder(self) -> str:
        return str(PurePosixPath(self.path).parent)


@dataclass(frozen=True)
class Folder:
    pod: HelperPod
    path: str

    def event_files(self) -> list[EventFile]:
        """Raises CommandFailed if the image lacks a shell or its usual tools."""
        listing = self._run(_MAX_LISTING_BYTES, "sh", "-c", _LIST, "sh", self.path).decode(errors="replace")
        return [EventFile(path, int(size), int(modified)) for size, modified, path in _LISTED.findall(listing)]

    def read(self, file: EventFile, offset: int) -> bytes:
        """The next few MiB. With dd, since BusyBox's tail reads all that it skips."""
        blocks, within = divmod(offset, _BLOCK)
        command = ["dd", f"if={self.path}/{file.path}", f"bs={_BLOCK}", f"skip={blocks}", f"count={_BLOCKS}"]
        return self._run(_BLOCK * _BLOCKS, *command)[within:]

    def _run(self, limit: int, *command: str) -> bytes:
        output, deadline = bytearray(), time.monotonic() + _COMMAND_SECONDS
        for piece in self.pod.run(*command):
            output += piece
            if len(output) > limit:
                break
            if time.monotonic() > deadline:
                raise ClusterError(f"{command[0]} did not end within {_COMMAND_SECONDS} s.")
        return bytes(output[:limit])
