from collections.abc import Callable
from contextvars import ContextVar

from django.db import connection

# How the web process learns that a request has begun to wait, so that its sender's next one may run.
on_release: ContextVar[Callable[[], object]] = ContextVar("on_release", default=lambda: None)


def release_connection() -> None:
    """Before a wait, as for a cluster, since a web process has few. The next query takes one again."""
    if getattr(connection, "pool", None) and not connection.in_atomic_block:
        connection.close()
        on_release.get()()
