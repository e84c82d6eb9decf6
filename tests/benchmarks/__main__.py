"""`make bench`, or `make bench ARGS="latency idle"`. docs/performance.md explains the figures."""

import json
import os
import pkgutil
import resource
import sys
import tempfile
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import django
import environ
from django.conf import settings
from django.db import connection

from portal.sandbox import services
from tests.benchmarks.rig import Rig
from tests.e2e.jobs import Submitter
from tests.e2e.sandbox import Sandbox

ON_A_SANDBOX = {
    "idle": "idle:run",
    "latency": "latency:run",
    "streams": "streams:run",
}
ON_A_DATABASE = {"history": "history:run"}
BY_THEMSELVES = {"pass": "scheduling_pass:run", "week": "simulated_week:run"}
ALL = ON_A_SANDBOX | ON_A_DATABASE | BY_THEMSELVES


def report(name, *arguments):
    figures = pkgutil.resolve_name(f"tests.benchmarks.{ALL[name]}")(*arguments)
    print(json.dumps({name: figures}, indent=2), flush=True)


@contextmanager
def own_database():
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        database = stack.enter_context(services.postgres(folder / "postgres"))
        connection.settings_dict.update(environ.Env.db_url_config(database))
        settings.REDIS_URL = settings.CELERY_BROKER_URL = stack.enter_context(services.redis(folder / "redis"))
        with closing(connection):
            yield


def main(names):
    if unknown := set(names) - ALL.keys():
        sys.exit(f"No such benchmark: {', '.join(unknown)}. There are: {', '.join(ALL)}.")
    resource.setrlimit(resource.RLIMIT_NOFILE, (8192, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
    os.environ["DJANGO_SETTINGS_MODULE"] = "tests.settings"
    django.setup()
    if chosen := [name for name in ON_A_SANDBOX if name in names]:
        home = os.environ.get("SLIPWAY_TEST_HOME")
        with tempfile.TemporaryDirectory() as new, Sandbox(home) if home else Sandbox.started(Path(new)) as sandbox:
            rig = Rig(sandbox)
            for name in chosen:
                report(name, rig, Submitter(sandbox, name))
    for name in names:
        if name in ON_A_DATABASE:
            with own_database():
                report(name)
        elif name in BY_THEMSELVES:
            report(name)


main(sys.argv[1:] or list(ALL))
