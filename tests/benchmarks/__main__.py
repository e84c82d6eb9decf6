"""`make bench`, or `make bench ARGS="latency idle"`. docs/performance.md explains the figures."""

import json
import logging
import os
import resource
import sys
import tempfile
from contextlib import nullcontext
from importlib import import_module
from pathlib import Path

import django

from tests.benchmarks.databases import own_postgres, own_redis
from tests.benchmarks.rig import Rig
from tests.e2e.jobs import Submitter
from tests.e2e.sandbox import Sandbox

ON_A_SANDBOX = {name: name for name in ("idle", "latency", "recovery", "streams", "floods", "soak")}
ON_A_SANDBOX |= {"sweep": "stopped_sweep", "keystroke": "keystroke", "tunnel": "tunnel", "start": "start"}
ON_A_SANDBOX |= {"queue": "long_queue"}
ON_A_DATABASE = {"history": "history", "pass": "scheduling_pass", "watcher": "large_cluster", "logs": "many_logs"}
ON_A_DATABASE |= {"upload": "uploads", "neighbours": "neighbours"}
MODULES = ON_A_SANDBOX | ON_A_DATABASE | {"burst": "burst", "week": "simulated_week", "faults": "faulty_week"}
MODULES |= {"stopping": "early_stopping", "useful": "idle_week", "gang": "large_gang"}


def report(name, *arguments):
    figures = import_module(f"tests.benchmarks.{MODULES[name]}").run(*arguments)
    print(json.dumps({name: figures}, indent=2), flush=True)


def main(names):
    if unknown := set(names) - MODULES.keys():
        sys.exit(f"No such benchmark: {', '.join(unknown)}. There are: {', '.join(MODULES)}.")
    resource.setrlimit(resource.RLIMIT_NOFILE, (8192, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
    os.environ["DJANGO_SETTINGS_MODULE"] = "tests.settings"
    django.setup()
    logging.disable(logging.WARNING)
    if chosen := [name for name in ON_A_SANDBOX if name in names]:
        home = os.environ.get("SLIPWAY_TEST_HOME")
        with tempfile.TemporaryDirectory() as new, Sandbox(home) if home else Sandbox.started(Path(new)) as sandbox:
            rig = Rig(sandbox)
            for name in chosen:
                report(name, rig, Submitter(sandbox, name))
    with own_redis():
        for name in (name for name in names if name not in ON_A_SANDBOX):
            with own_postgres() if name in ON_A_DATABASE else nullcontext():
                report(name)


main(sys.argv[1:] or list(MODULES))
