"""The real ASGI application under uvicorn, on the tests' PostgreSQL and Redis."""

import os
import socket
import sys
from contextlib import contextmanager

import httpx
from django.conf import settings

from portal.heavy.bodies import MAX_LIGHT_BYTES
from portal.sandbox.processes import tethered
from portal.uvicorn_options import WEBSOCKET_OPTIONS


def own_services():
    """The variables that lead another process to the tests' PostgreSQL and Redis."""
    database = "postgres://{USER}:{PASSWORD}@{HOST}:{PORT}/{NAME}".format(**settings.DATABASES["default"])
    return {"DATABASE_URL": database, "REDIS_URL": settings.REDIS_URL}


def start_a_subprocess(url):
    """So that no later heavy request, which may have a shorter time-out, waits for that."""
    httpx.post(f"{url}/api/v1/jobs/", content=bytes(MAX_LIGHT_BYTES + 1), timeout=180, trust_env=False)


@contextmanager
def serving(port=0, **variables):
    with web_process(port, **variables) as (url, _):
        yield url


@contextmanager
def web_process(port=0, **variables):
    with socket.create_server(("127.0.0.1", port)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        env = {**os.environ, **own_services(), "SLIPWAY_URL": url}
        env |= {"DJANGO_SETTINGS_MODULE": "tests.settings", **variables}
        env.pop("DJANGO_ALLOW_ASYNC_UNSAFE", None)
        command = [sys.executable, "-m", "uvicorn", "portal.asgi:application", "--no-access-log"]
        command += [*WEBSOCKET_OPTIONS, "--fd", str(listener.fileno())]
        with tethered(command, env=env, pass_fds=[listener.fileno()], cwd=settings.ASSETS) as process:
            try:
                httpx.get(f"{url}/static/logo.svg", timeout=60, trust_env=False).raise_for_status()
                yield url, process
            finally:
                process.kill()
