"""A PostgreSQL and a Redis of a benchmark's own. Sizes that take turns live in databases of one server."""

import tempfile
from contextlib import closing, contextmanager
from pathlib import Path

import environ
from django.conf import settings
from django.core.management import call_command
from django.db import connection

from portal.sandbox import services


@contextmanager
def own_redis():
    """One for the whole run, since Celery keeps the first address that it is given."""
    with tempfile.TemporaryDirectory() as folder, services.redis(Path(folder)) as url:
        settings.REDIS_URL = settings.CELERY_BROKER_URL = url
        yield


@contextmanager
def own_postgres():
    with tempfile.TemporaryDirectory() as folder, services.postgres(Path(folder)) as url, closing(connection):
        connection.settings_dict.update(environ.Env.db_url_config(url))
        call_command("migrate", verbosity=0)
        yield


def use_copy(name):
    """Of the first database."""
    use("postgres")
    with connection.cursor() as cursor:
        cursor.execute(f'CREATE DATABASE "{name}" TEMPLATE postgres')
    use(name)


def use(name):
    connection.close()
    connection.settings_dict["NAME"] = name
