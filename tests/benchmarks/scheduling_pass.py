"""One scheduling pass on real PostgreSQL, at 7,500 simulated nodes and at a tenth of that.

The two sizes live in two databases of one server, and take turns. `scheduling_load` describes what is in them.
"""

import importlib
import json
import logging
import os
import statistics
import tempfile
import time
from pathlib import Path

import django
import environ
from django.conf import settings
from django.core.management import call_command
from django.db import connection

from portal.sandbox import services

SIZES = {"tenth": 100, "full": 1000}  # teams


def run(rounds=7):
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "tests.settings")
    django.setup()
    load = importlib.import_module("tests.benchmarks.scheduling_load")  # it needs the models, and so comes after setup
    logging.disable(logging.INFO)
    with (
        tempfile.TemporaryDirectory() as folder,
        services.postgres(Path(folder, "postgres")) as database,
        services.redis(Path(folder, "redis")) as redis,
    ):
        connection.settings_dict.update(environ.Env.db_url_config(database))
        settings.REDIS_URL = settings.CELERY_BROKER_URL = redis
        try:
            return measure(load, rounds)
        finally:
            connection.close()
            logging.disable(logging.NOTSET)


def measure(load, rounds):
    use("postgres")
    call_command("migrate", verbosity=0)
    for name in SIZES:
        with connection.cursor() as cursor:
            cursor.execute(f'CREATE DATABASE "{name}" TEMPLATE postgres')
    loads, seconds, cpu = {}, {name: [] for name in SIZES}, {name: [] for name in SIZES}
    for name, teams in SIZES.items():
        use(name)
        loads[name] = load.Load(teams)
    figures = {}
    for _ in range(rounds):
        for name in SIZES:
            use(name)
            loads[name].churn()
            began, began_cpu = time.perf_counter(), time.process_time()
            load.run_pass()
            seconds[name].append(time.perf_counter() - began)
            cpu[name].append(time.process_time() - began_cpu)
            figures[name] = {
                **loads[name].census(),
                "median_seconds": round(statistics.median(seconds[name]), 3),
                "slowest_seconds": round(max(seconds[name]), 3),
                "median_python_cpu_seconds": round(statistics.median(cpu[name]), 3),
            }
    ratios = [full / tenth for tenth, full in zip(seconds["tenth"], seconds["full"], strict=True)]
    return {**figures, "median_ratio": round(statistics.median(ratios), 1), "worst_ratio": round(max(ratios), 1)}


def use(name):
    connection.close()
    connection.settings_dict["NAME"] = name


if __name__ == "__main__":
    print(json.dumps(run(), indent=2))
