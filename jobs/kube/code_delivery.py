"""Writes code to the init container that waits for it."""

import asyncio
from dataclasses import dataclass

from jobs import workloads
from jobs.kube import bridge
from jobs.kube.client import Api, collection
from jobs.kube.errors import Unreachable, tolerating
from jobs.kube.exec import STDERR, CommandFailed, open_exec, run_command
from jobs.workloads.streamed_code import LIST_PIECES, Piece
from slipway.slowdown import stretched

_FRAME_BYTES = 2**18
_PIECE_TIMEOUT = stretched(120)


@dataclass(frozen=True)
class Receiver:
    api: Api
    namespace: str
    pod: str

    def state(self) -> str:
        """`waiting`, `running` or `terminated`."""
        with tolerating(404):
            for step in self.api.get(self._path)["status"].get("initContainerStatuses", ()):
                if step["name"] == workloads.FILES_CONTAINER:
                    return str(next(iter(step["state"]), "waiting"))
        return "waiting"

    def pieces(self) -> set[str]:
        output = bridge.iterate(run_command(self.api.transport, self._path, workloads.FILES_CONTAINER, LIST_PIECES))
        return set(b"".join(output).decode(errors="replace").split())

    def write(self, piece: Piece, content: bytes) -> None:
        bridge.run(self._write(piece, content))

    async def _write(self, piece: Piece, content: bytes) -> None:
        container = workloads.FILES_CONTAINER
        try:
            async with (
                asyncio.timeout(_PIECE_TIMEOUT),
                open_exec(self.api.transport, self._path, container, piece.command, stdin=True) as process,
            ):
                for start in range(0, len(content), _FRAME_BYTES):
                    await process.write(content[start : start + _FRAME_BYTES])
                stderr = b"".join([data async for channel, data in process.output() if channel == STDERR])
        except TimeoutError:
            raise Unreachable(f"{self.pod} did not take a piece of its code in {_PIECE_TIMEOUT} s.") from None
        if process.exit_status:
            raise CommandFailed(stderr.decode(errors="replace").strip()[-500:])

    @property
    def _path(self) -> str:
        return f"{collection('v1', 'Pod', self.namespace)}/{self.pod}"
