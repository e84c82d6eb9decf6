"""`make bench`, or `make bench ARGS="latency idle"`. docs/performance.md explains the figures."""

import json
import logging
import os
import resource
import sys
import tempfile
import time
import traceback
from ast import literal_eval
from contextlib import ExitStack, closing
from functools import cache
from importlib import import_module
from pathlib import Path

import django
import pytest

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


def parse(word):
    """`soak:minutes=20` gives an argument to that benchmark's `run`."""
    name, *options = word.split(":")
    return name, {key: literal_eval(value) for key, value in (option.split("=") for option in options)}


def report(name, options, rig):
    """Returns whether it ran to its end."""
    began, figures = time.monotonic(), None
    try:
        with ExitStack() as stack:
            arguments = []
            if name in ON_A_SANDBOX:
                arguments = [rig(), stack.enter_context(closing(Submitter(rig().sandbox, name)))]
            elif name in ON_A_DATABASE:
                stack.enter_context(own_postgres())
            figures = import_module(f"tests.benchmarks.{MODULES[name]}").run(*arguments, **options)
            print(json.dumps({name: figures}, indent=2), flush=True)
    except (Exception, pytest.skip.Exception, pytest.fail.Exception):
        figures = None
        traceback.print_exc()
    print(f"{name} {'FAILED after' if figures is None else 'took'} {time.monotonic() - began:.0f} s", flush=True)
    return figures is not None


def main(words):
    chosen = dict(map(parse, words))
    if unknown := chosen.keys() - MODULES.keys():
        sys.exit(f"No such benchmark: {', '.join(unknown)}. There are: {', '.join(MODULES)}.")
    resource.setrlimit(resource.RLIMIT_NOFILE, (8192, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
    os.environ["DJANGO_SETTINGS_MODULE"] = "tests.settings"
    django.setup()
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as new, ExitStack() as stack:

        @cache
        def rig():
            home = os.environ.get("SLIPWAY_TEST_HOME")
            return Rig(stack.enter_context(Sandbox(home) if home else Sandbox.started(Path(new))))

        failed = [name for name in ON_A_SANDBOX if name in chosen and not report(name, chosen[name], rig)]
    with own_redis():
        failed += [name for name in chosen if name not in ON_A_SANDBOX and not report(name, chosen[name], None)]
    if failed:
        sys.exit(f"These failed: {', '.join(failed)}")


main(sys.argv[1:] or list(MODULES))
