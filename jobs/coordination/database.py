from django.db import connection


def release_connection() -> None:
    """Before a wait, as for a cluster, since a web process has few. The next query takes one again."""
    if getattr(connection, "pool", None) and not connection.in_atomic_block:
        connection.close()
