import signal
from threading import Event
from typing import Any

from django.core.management.base import BaseCommand

from jobs.watcher import process


class Command(BaseCommand):
    help = "Run the watcher: it follows the clusters' nodes, pods and logs. Several may run at once."

    def handle(self, *args: Any, **options: Any) -> None:
        stop = Event()
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: stop.set())
        process.run(stop)
