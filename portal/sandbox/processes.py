"""Child processes that never outlive the process that started them."""

import shlex
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from portal.sandbox.errors import SandboxError
from slipway.slowdown import SLOWDOWN, stretched

Command = Sequence[str | Path]

# The child's standard input is a pipe that only we hold, so it closes however we end. A shell waits for that and
# signals the child's process group. Unlike a parent-death signal, this works on macOS and from any thread.
_TETHER = '( (read -r _ <&3; kill -s "$0" 0) >/dev/null 2>&1 & ) 3<&0; exec "$@" </dev/null'


def tethered(command: Command, orphan_signal: str = "KILL", **options: Any) -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        ["/bin/sh", "-c", _TETHER, orphan_signal, *command], stdin=subprocess.PIPE, start_new_session=True, **options
    )


def run(*command: str | Path, doing: str = "", **options: Any) -> str:
    """Run a command to its end and return all that it printed."""
    with tethered(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, **options) as process:
        assert process.stdout and process.stdin
        with process.stdin:
            output = process.stdout.read().decode(errors="replace")
            process.wait()
    if process.returncode:
        raise SandboxError(f"{doing or shlex.join(map(str, command))} failed:\n{output[-3000:].strip()}")
    return output


def wait_until(condition: Callable[[], object], what: str, timeout: float = 120, log: Path | None = None) -> None:
    deadline = time.monotonic() + stretched(timeout)
    while not condition():
        if time.monotonic() > deadline:
            advice = f"On a slow machine, raise SLIPWAY_SLOWDOWN from {SLOWDOWN} to wait longer."
            raise SandboxError(f"Waited {stretched(timeout):.0f} s for {what}. {advice}{tail(log) if log else ''}")
        time.sleep(stretched(0.1))


def tail(log: Path) -> str:
    lines = log.read_text(errors="replace").splitlines()[-15:] if log.exists() else []
    return "\n".join([f" The end of {log}:", *lines])


class Daemon:
    """A program that is started again whenever it ends, until it is told to stop."""

    def __init__(
        self,
        name: str,
        command: Command,
        records: Path,
        *,
        env: Mapping[str, str] | None = None,
        pass_fds: Sequence[int] = (),
        stop_signal: signal.Signals = signal.SIGTERM,
        orphan_signal: str = "KILL",
    ) -> None:
        self.name = name
        self.log = records / "logs" / f"{name}.log"
        self._pid_file = records / "pids" / name
        self._command, self._env, self._pass_fds = command, env, pass_fds
        self._stop_signal, self._orphan_signal = stop_signal, orphan_signal
        self._exits = 0
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._keep_running, daemon=True)

    def wait_until(self, ready: Callable[[], object], timeout: float = 120) -> None:
        wait_until(lambda: self.check() or ready(), self.name, timeout, self.log)

    def check(self) -> bool:
        """Give up on a program that keeps ending while it starts."""
        if self._exits >= 5:
            raise SandboxError(f"{self.name} does not start.{tail(self.log)}")
        return False

    def start(self) -> None:
        for file in (self.log, self._pid_file):
            file.parent.mkdir(parents=True, exist_ok=True)
        self.log.write_bytes(b"")
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set()

    def join(self) -> None:
        if self._thread.is_alive():
            self._thread.join()

    def _keep_running(self) -> None:
        while not self._stopping.is_set():
            self._run_once()
            self._exits += 1
            self._stopping.wait(0.5)

    def _run_once(self) -> None:
        with (
            self.log.open("ab") as log,
            tethered(
                self._command,
                self._orphan_signal,
                stdout=log,
                stderr=log,
                env=self._env,
                pass_fds=self._pass_fds,
                cwd=self.log.parent,
            ) as process,
        ):
            draft = self._pid_file.with_name(f".{self.name}")
            draft.write_text(f"{process.pid}\n")
            draft.replace(self._pid_file)
            while process.poll() is None and not self._stopping.wait(0.3):
                pass
            self._pid_file.unlink(missing_ok=True)
            process.send_signal(self._stop_signal)
            with suppress(subprocess.TimeoutExpired):
                process.wait(stretched(5))
            process.kill()


@contextmanager
def running(*daemons: Daemon) -> Iterator[None]:
    try:
        for daemon in daemons:
            daemon.start()
        yield
    finally:
        for daemon in daemons:
            daemon.stop()
        for daemon in daemons:
            daemon.join()
