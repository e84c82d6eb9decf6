"""A subprocess of the web process. It answers one request at a time, and ends when its socket closes."""

import asyncio
import gc
import signal
import sys
from collections.abc import Mapping
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

from django.conf import settings
from django.core.asgi import get_asgi_application
from django.core.handlers.asgi import ASGIHandler
from django.urls import resolve


def main(parent: Connection) -> None:
    for number in (signal.SIGINT, signal.SIGTERM):  # the web process is finishing its requests, this one's too
        signal.signal(number, signal.SIG_IGN)
    settings.DATABASES["default"]["OPTIONS"].pop("pool", None)  # between requests, it has no connection
    application = get_asgi_application()
    resolve("/")  # imports the views
    gc.freeze()
    with suppress(EOFError, ConnectionError):
        while True:
            asyncio.run(_answer(application, parent))
            gc.collect()  # a refusal's traceback holds the body in a cycle


async def _answer(application: ASGIHandler, parent: Connection) -> None:
    scope, incoming = parent.recv(), asyncio.Queue[Any]()
    incoming.put_nowait({"type": "http.request", "body": parent.recv_bytes()})

    async def send(message: Mapping[str, Any]) -> None:
        parent.send(message)

    await application(scope, incoming.get, send)


if __name__ == "__main__":
    main(Connection(int(sys.argv[1])))
