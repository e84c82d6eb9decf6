import environ
import psycopg
import pytest
from django.conf import settings
from django.db import OperationalError
from django.db.backends.postgresql.operations import DatabaseOperations

from portal.sandbox import services

pytest_plugins = ["tests.lanes"]


@pytest.fixture(scope="session")
def django_db_modify_db_settings(tmp_path_factory):
    """Every run has a real PostgreSQL and Redis of its own."""
    folder = tmp_path_factory.mktemp("services")
    with services.postgres(folder / "postgres") as database, services.redis(folder / "redis") as redis:
        with psycopg.connect(database, autocommit=True) as connection:  # nothing here has to outlive a power cut
            connection.execute("ALTER SYSTEM SET fsync = off")
            connection.execute("SELECT pg_reload_conf()")
        settings.DATABASES["default"].update(environ.Env.db_url_config(database))
        settings.REDIS_URL = settings.CELERY_BROKER_URL = redis
        yield


@pytest.fixture(scope="session", autouse=True)
def _flush_despite_deadlocks():
    """A web process may still be answering a test's last request, and locks its tables in another order."""
    flush = DatabaseOperations.execute_sql_flush

    def flush_until_done(operations, statements):
        while True:
            try:
                return flush(operations, statements)
            except OperationalError as error:
                if not isinstance(error.__cause__, psycopg.errors.DeadlockDetected):
                    raise

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(DatabaseOperations, "execute_sql_flush", flush_until_done)
        yield
