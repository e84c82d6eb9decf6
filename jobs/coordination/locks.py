"""PostgreSQL advisory locks. A lock is lost with its connection, so what it guards must also be safe to repeat."""

from collections.abc import Iterator
from contextlib import contextmanager

from django.db import Error, connection


def lock_for_transaction(name: str) -> None:
    _call("pg_advisory_xact_lock", name)


def try_lock_for_transaction(name: str) -> bool:
    return _call("pg_try_advisory_xact_lock", name)


@contextmanager
def try_lock(name: str, slots: int = 1) -> Iterator[bool]:
    """Yields whether one of the name's slots was free. It holds no transaction open."""
    keys = (f"{name}:{slot}" for slot in range(slots))
    held = next((key for key in keys if _call("pg_try_advisory_lock", key)), None)
    try:
        yield held is not None
    finally:
        if held:
            try:
                _call("pg_advisory_unlock", held)
            except Error:
                connection.close()  # which frees the lock, if the connection still lives


def wait_for_transaction(name: str) -> None:
    """Waits for whoever holds `try_lock(name)`, and keeps others from it until the transaction ends."""
    lock_for_transaction(f"{name}:0")


def end_session_if_silent(seconds: int) -> None:
    """From now on, PostgreSQL closes this connection if it is unused for so long. That frees all of its locks."""
    timeouts = ["idle_session_timeout", "idle_in_transaction_session_timeout", "tcp_user_timeout"]
    with connection.cursor() as cursor:
        cursor.execute("SELECT set_config(name, %s, false) FROM unnest(%s::text[]) AS name", [f"{seconds}s", timeouts])


def _call(function: str, key: str) -> bool:
    with connection.cursor() as cursor:
        cursor.execute(f"SELECT {function}(hashtextextended(%s, 0))", [key])
        return bool(cursor.fetchone()[0])
