"""The processes that answer heavy requests. Threads would not do: they share the GIL with every other request."""

import asyncio
import os
import subprocess
import sys
from multiprocessing import Pipe
from typing import IO, Any

from slipway.slowdown import stretched

_TIMEOUT_SECONDS = stretched(120)

Message = dict[str, Any]


class Failed(Exception):
    """The subprocess died or took too long. The next request gets a new one."""


class Subprocesses:
    """They start when they are first needed, and serve in the order of arrival."""

    def __init__(self, most: int) -> None:
        self.free = asyncio.Semaphore(most)
        self._idle: list[_Subprocess] = []

    def answer(self, scope: Message, body: IO[bytes]) -> Message:
        """Hold `free`, and call it in a thread. Returns the response's start, and leaves its body in `body`."""
        process = self._take()
        try:
            start = process.answer(scope, body)
        except (EOFError, OSError) as error:
            raise Failed(f"{error!r}, and exit status {process.kill()}") from error
        self._idle.append(process)
        return start

    def _take(self) -> "_Subprocess":
        while True:
            try:
                process = self._idle.pop()  # the last one used, so that one alone grows
            except IndexError:
                return _Subprocess()
            if process.is_alive():
                return process


class _Subprocess:
    def __init__(self) -> None:
        self._pipe, theirs = Pipe()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "portal.heavy", str(theirs.fileno())],
                env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
                stdin=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
            )

    def answer(self, scope: Message, body: IO[bytes]) -> Message:
        self._pipe.send(scope)
        body.seek(0)
        self._pipe.send_bytes(body.read())
        body.seek(0)
        body.truncate()
        start, has_more = self._receive(), True
        while has_more:
            message = self._receive()
            body.write(message.get("body", b""))
            has_more = message.get("more_body", False)
        body.seek(0)
        return start

    def is_alive(self) -> bool:
        return self._process.poll() is None

    def kill(self) -> int:
        self._process.kill()
        self._pipe.close()
        return self._process.wait()

    def _receive(self) -> Message:
        if not self._pipe.poll(_TIMEOUT_SECONDS):
            raise TimeoutError(f"No answer in {_TIMEOUT_SECONDS} s")
        return dict(self._pipe.recv())
