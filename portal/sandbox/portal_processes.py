"""The portal's own processes, run as an operator would run them."""

import errno
import os
import socket
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

import httpx

from portal.sandbox import images
from portal.sandbox.errors import SandboxError
from portal.sandbox.files import read_or_create_secret
from portal.sandbox.home import Home
from portal.sandbox.processes import Daemon, run, running, wait_until
from portal.uvicorn_options import WEBSOCKET_OPTIONS
from slipway.slowdown import stretched

_PYTHON = [sys.executable, "-P", "-m"]
_COMMANDS = {
    "web": "uvicorn portal.asgi:application --fd {socket} --timeout-graceful-shutdown 1 " + " ".join(WEBSOCKET_OPTIONS),
    **{name: f"django serve {name}" for name in ("worker", "beat", "watcher")},
}


def listen(port: int) -> socket.socket:
    """Held by the supervisor, so that the port stays ours while a web process restarts."""
    deadline = time.monotonic() + 1  # the web process of a killed sandbox lets go within moments
    while True:
        try:
            listener = socket.create_server(("127.0.0.1", port), backlog=2048)
        except OSError as error:
            if time.monotonic() > deadline:
                cause = (
                    "is in use" if error.errno == errno.EADDRINUSE else f"is refused ({os.strerror(error.errno or 0)})"
                )
                raise SandboxError(f"Port {port} {cause}. Choose another with --port.") from error
            time.sleep(0.1)
        else:
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # uvicorn skips it on an inherited socket
            return listener


def copies() -> int:
    text = os.environ.get("SLIPWAY_SANDBOX_COPIES", "1").strip()
    if text not in ("1", "2", "3", "4"):
        raise SandboxError(f"SLIPWAY_SANDBOX_COPIES is {text!r}; it must be a number from 1 to 4.")
    return int(text)


def environment(home: Home, url: str, database: str, redis: str, *, embedded_clusters: bool) -> dict[str, str]:
    bundled = {"SLIPWAY_EXAMPLE_IMAGE": images.TENSORFLOW, "SLIPWAY_HELPER_IMAGE": images.BUSYBOX}
    bundled["SLIPWAY_SHELL_IMAGE"] = images.BUSYBOX
    bundled["SLIPWAY_TENSORBOARD_IMAGE"] = images.TENSORFLOW
    frameworks = images.FRAMEWORKS if images.frameworks_wanted() else ""
    bundled |= {"SLIPWAY_PYTORCH_EXAMPLE_IMAGE": frameworks, "SLIPWAY_RAY_EXAMPLE_IMAGE": frameworks}
    return {
        "SLIPWAY_STOP_GRACE_SECONDS": "10",
        "SLIPWAY_SITES_DOMAIN": "localhost",
        "SLIPWAY_EXAMPLE_IMAGE": "tensorflow/tensorflow:2.22.0",
        **{name: value for name, value in os.environ.items() if name.startswith("SLIPWAY_")},
        **(bundled if embedded_clusters else {}),
        "DJANGO_SETTINGS_MODULE": "portal.settings",
        "DATABASE_URL": database,
        "REDIS_URL": redis,
        "SLIPWAY_HOME": str(home.path),
        "SLIPWAY_SANDBOX": "1",
        "SLIPWAY_SECRET_KEY": read_or_create_secret(home.path / "secret-key"),
        "SLIPWAY_URL": url,
    }


def manage(command: str, env: dict[str, str]) -> str:
    return run(
        *_PYTHON, "django", command, "--skip-checks", env={**os.environ, **env}, doing=f"`slipway manage {command}`"
    )


@contextmanager
def serving(home: Home, listener: socket.socket, env: dict[str, str]) -> Iterator[None]:
    daemons = [
        Daemon(
            name if copy == 1 else f"{name}-{copy}",
            [*_PYTHON, *command.format(socket=listener.fileno()).split()],
            home.path,
            env={**os.environ, **env, "PYTHONUNBUFFERED": "1"},
            pass_fds=[listener.fileno()] if name == "web" else [],
        )
        for name, command in _COMMANDS.items()
        for copy in range(1, copies() + 1)
    ]
    url = f"{env['SLIPWAY_URL']}/readyz"
    with running(*daemons), httpx.Client(trust_env=False, timeout=stretched(5)) as client:
        wait_until(lambda: any(daemon.check() for daemon in daemons) or _answers(client, url), url, log=daemons[0].log)
        yield


def _answers(client: httpx.Client, url: str) -> bool:
    try:
        if client.get(url).status_code == 200:
            return True
    except httpx.TransportError:
        pass
    time.sleep(0.3)
    return False
