"""Runs a command in a container of a pod."""

import json
from collections.abc import AsyncGenerator, AsyncIterator, Sequence
from contextlib import asynccontextmanager

from jobs.kube.channels import V4, V5, Channels, open_channels
from jobs.kube.errors import ClusterError, Unreachable
from jobs.kube.transport import Transport
from slipway.slowdown import stretched

SILENCE_TIMEOUT = stretched(60)
STDIN, STDOUT, STDERR, _STATUS, _RESIZE, _CLOSE = 0, 1, 2, 3, 4, 255


class CommandFailed(ClusterError):
    pass


class Process:
    """One task may read its output while another writes to it."""

    def __init__(self, channels: Channels) -> None:
        self._channels = channels
        self._unread: list[tuple[int, bytes]] = []
        self.exit_status: int | None = None

    async def write(self, data: bytes) -> None:
        await self._channels.send(STDIN, data)

    async def close_stdin(self) -> None:
        if self._channels.protocol != V5:
            raise ClusterError(f"The cluster cannot pass on the end of input: it, or a proxy before it, lacks {V5}.")
        await self._channels.send(_CLOSE, bytes([STDIN]))

    async def resize(self, columns: int, rows: int) -> None:
        await self._channels.send(_RESIZE, json.dumps({"Width": columns, "Height": rows}).encode())

    async def output(self, timeout: float | None = None) -> AsyncGenerator[tuple[int, bytes], None]:
        """Pieces of STDOUT and STDERR, until the command ends. Raises CommandFailed if it could not be started."""
        while self._unread:
            yield self._unread.pop(0)
        while frame := await self._channels.receive(timeout):
            if frame[0] == _STATUS:
                self.exit_status = _exit_status(frame[1])
                return
            yield frame
        raise Unreachable("The connection to the pod broke off.")

    async def read_line(self) -> bytes:
        """The first line of STDOUT, or nothing if the command ends before it. `output` then yields all the rest."""
        line, errors = b"", []
        async for channel, data in self.output(SILENCE_TIMEOUT):
            if channel == STDERR:
                errors.append((channel, data))
                continue
            line, newline, rest = (line + data).partition(b"\n")
            if newline:
                self._unread = [*errors, (STDOUT, rest)] if rest else errors
                return line
        return b""


@asynccontextmanager
async def open_exec(
    transport: Transport, pod_path: str, container: str, command: Sequence[str], *, stdin: bool, tty: bool = False
) -> AsyncIterator[Process]:
    """A terminal has one output, STDOUT. Leaving early does not end the command."""
    streams = {"stdin": stdin, "stdout": True, "stderr": not tty, "tty": tty}
    query = {"container": container, "command": command} | {name: "true" for name, on in streams.items() if on}
    # Only v5 can close the input alone. The API server translates it, so v4 is cheaper where that will do.
    async with open_channels(transport, pod_path, "exec", query, [V5, V4] if stdin else [V4]) as channels:
        yield Process(channels)


async def run_command(
    transport: Transport, pod_path: str, container: str, command: Sequence[str], stdin: bytes = b""
) -> AsyncGenerator[bytes, None]:
    """Yields the command's output as it comes, and raises at the end if it failed. Its input is not closed."""
    stderr = b""
    async with open_exec(transport, pod_path, container, command, stdin=bool(stdin)) as process:
        try:
            if stdin:
                await process.write(stdin)
            async for channel, data in process.output(SILENCE_TIMEOUT):
                if channel == STDOUT:
                    yield data
                else:
                    stderr = (stderr + data)[-500:]
            if process.exit_status == 0:
                return
            cause = f"The command ended with exit code {process.exit_status}."
        except CommandFailed as error:
            cause = str(error)
    raise CommandFailed(stderr.decode(errors="replace").strip() or cause)


def _exit_status(frame: bytes) -> int:
    status = json.loads(frame)
    if status["status"] == "Success":
        return 0
    for cause in status.get("details", {}).get("causes", ()):
        if cause.get("reason") == "ExitCode":
            return int(cause["message"])
    raise CommandFailed(status.get("message", ""))
