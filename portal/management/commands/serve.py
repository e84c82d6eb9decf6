import os
import sys
from argparse import ArgumentParser
from contextlib import suppress
from pathlib import Path
from threading import Event, Thread
from typing import Any, NoReturn

from celery import signals
from django.core.management import BaseCommand, CommandError, call_command
from django.db import OperationalError, connection
from django.db.migrations.executor import MigrationExecutor

from jobs.coordination import wakeups
from jobs.coordination.heartbeat import watcher_heartbeat
from jobs.reconciler.standby import Standby
from jobs.scheduling.leader import Scheduler
from portal.celery import app
from portal.uvicorn_options import WEBSOCKET_OPTIONS

_WORKER = "worker -Q schedule,attempts --pool threads -c 12 --without-gossip --without-mingle --without-heartbeat"
# A schedule kept in memory needs no file, which copies of beat would share and a kill could corrupt.
_BEAT = "beat --scheduler celery.beat:Scheduler"


class Command(BaseCommand):
    help = "Run one of the four processes of an installation. Each may run more than once."
    requires_system_checks = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("process", choices=["web", "worker", "beat", "watcher"])
        parser.add_argument("--host", default="127.0.0.1", help="Where web listens. Default: %(default)s.")
        parser.add_argument("--port", type=int, default=8000, help="Default: %(default)s.")
        parser.add_argument("--pulse", type=Path, help="A file that worker, beat or watcher touches as it works.")

    def handle(self, process: str, host: str, port: int, pulse: Path | None, **options: Any) -> None:
        def touch(**_: Any) -> None:
            if pulse:
                with suppress(OSError):  # a full disk should fail the health check, and not the work
                    pulse.touch()

        _require_migrations()
        if process == "web":
            _exec_uvicorn(host, port)
        elif process == "watcher":
            watcher_heartbeat.connect(touch)
            call_command("watch")
        else:
            (signals.task_success if process == "worker" else signals.after_task_publish).connect(touch)
            os.environ["CELERY_SKIP_CHECKS"] = "1"  # Django's system checks would import every view
            if process == "worker":
                wakeups.advance_in_this_process(Standby().take)
                Thread(target=Scheduler().run, args=[Event()], name="scheduler", daemon=True).start()
            app.start(["--quiet", *(_WORKER if process == "worker" else _BEAT).split()])


def _require_migrations() -> None:
    # With PostgreSQL down a process starts all the same, and waits for it.
    with suppress(OperationalError):
        executor = MigrationExecutor(connection)
        if executor.migration_plan(executor.loader.graph.leaf_nodes()):
            raise CommandError("The database is behind this version of Slipway. Run `slipway manage migrate` first.")
    connection.close()


def _exec_uvicorn(host: str, port: int) -> NoReturn:
    """A new interpreter, since the web process reads the settings with a pool of connections."""
    # Event streams never end by themselves, and their clients reconnect.
    options = [f"--host={host}", f"--port={port}", "--timeout-graceful-shutdown=5", "--lifespan=off"]
    options += WEBSOCKET_OPTIONS
    os.execv(sys.executable, [sys.executable, "-P", "-m", "uvicorn", "portal.asgi:application", *options])
