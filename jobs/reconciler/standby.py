"""A thread of the worker that reconciles for its own process, which saves a launch the trip through Celery."""

import logging
from concurrent.futures import ThreadPoolExecutor
from threading import Lock

from django.db import close_old_connections

from jobs.reconciler import dispatch

log = logging.getLogger(__name__)


class Standby:
    def __init__(self) -> None:
        self._thread, self._busy = ThreadPoolExecutor(1, "reconciler"), Lock()

    def take(self, cluster_id: int) -> bool:
        """False if it is busy. It keeps no queue, so a cluster that hangs delays no other."""
        if not self._busy.acquire(blocking=False):
            return False
        try:
            self._thread.submit(self._reconcile, cluster_id)
        except RuntimeError:  # the process is ending
            return False
        return True

    def _reconcile(self, cluster_id: int) -> None:
        try:
            close_old_connections()
            dispatch.reconcile_due(cluster_id)
        except Exception:  # beat repeats the wake-up
            log.exception("The attempts of cluster %s could not be reconciled.", cluster_id)
        finally:
            self._busy.release()
