from typing import Any

import psycopg
from django.db.backends.postgresql import base


class DatabaseWrapper(base.DatabaseWrapper):
    """After PostgreSQL restarts, every pooled connection is dead.

    The pool's own check would find that out one at a time, with ever longer pauses, while requests time out.
    """

    def get_new_connection(self, conn_params: Any) -> Any:
        connection, pool = super().get_new_connection(conn_params), self.pool
        if pool is None:
            return connection
        try:
            pool.check_connection(connection)
        except psycopg.OperationalError:
            pool.putconn(connection)
            pool.check()
            return super().get_new_connection(conn_params)
        return connection
