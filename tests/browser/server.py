"""The real ASGI application under uvicorn, on the tests' PostgreSQL and Redis."""

import os
import socket
import sys
from contextlib import contextmanager

import httpx
from django.conf import settings

from portal.sandbox.processes import tethered
from tests.e2e.waiting import wait_for


@contextmanager
def serving(port=0, **variables):
    database = "postgres://{USER}:{PASSWORD}@{HOST}:{PORT}/{NAME}".format(**settings.DATABASES["default"])
    with socket.create_server(("127.0.0.1", port)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        env = {**os.environ, "DATABASE_URL": database, "REDIS_URL": settings.REDIS_URL, "SLIPWAY_URL": url}
        env |= {"DJANGO_SETTINGS_MODULE": "tests.settings", **variables}
        env.pop("DJANGO_ALLOW_ASYNC_UNSAFE", None)
        command = [sys.executable, "-m", "uvicorn", "portal.asgi:application", "--no-access-log"]
        command += ["--fd", str(listener.fileno())]
        with tethered(command, env=env, pass_fds=[listener.fileno()], cwd=settings.ASSETS) as process:
            try:
                wait_for(lambda: httpx.get(f"{url}/static/logo.svg", trust_env=False).is_success)
                yield url
            finally:
                process.kill()
