from typing import Any

import psycopg
from django.db.backends.postgresql import base


class DatabaseWrapper(base.DatabaseWrapper):
    def get_new_connection(self, conn_params: Any) -> Any:
        """After PostgreSQL restarts, every pooled connection is dead.

        The pool's own check would find that out one at a time, with ever longer pauses, while requests time out.
        """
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

    def _configure_connection(self, connection: psycopg.Connection) -> bool:
        """Once for each new connection, pooled or not. PgBouncer refuses these settings as start-up parameters."""
        super()._configure_connection(connection)  # type: ignore[misc]
        for name, value in self.settings_dict["SESSION"].items():
            connection.execute("SELECT set_config(%s, %s, false)", [name, value])
        return True  # there may be something to commit
