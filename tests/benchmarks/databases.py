"""A PostgreSQL and a Redis of a benchmark's own. Sizes that take turns live in databases of one server."""

import tempfile
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import environ
from django.conf import settings
from django.core.management import call_command
from django.db import connection

from portal.sandbox import services


@contextmanager
def own_services():
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        database = stack.enter_context(services.postgres(folder / "postgres"))
        connection.settings_dict.update(environ.Env.db_url_config(database))
        settings.REDIS_URL = settings.CELERY_BROKER_URL = stack.enter_context(services.redis(folder / "redis"))
        with closing(connection):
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
