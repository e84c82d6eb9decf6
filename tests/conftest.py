import environ
import psycopg
import pytest
from django.conf import settings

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
