"""A circuit breaker. A Redis that is down refuses at once, but one that is paused would cost every call a time-out."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from kombu.exceptions import OperationalError
from redis import RedisError
from redis import TimeoutError as RedisTimeout

log = logging.getLogger(__name__)

T = TypeVar("T")


class Breaker:
    """After one time-out it lets no call through, until `probe` no longer times out. A thread of its own probes."""

    def __init__(self, probe: Callable[[], object]) -> None:
        self._probe = probe
        self._open = threading.Lock()  # held by that thread

    def call(self, function: Callable[[], T]) -> T | None:
        """None if Redis does not answer."""
        if self._open.locked():
            return None
        try:
            return function()
        except (RedisError, OperationalError) as error:
            log.warning("Redis does not answer: %s", error)
            # Celery's OperationalError does not tell whether it has waited.
            if isinstance(error, RedisTimeout | OperationalError) and self._open.acquire(blocking=False):
                threading.Thread(target=self._close_when_it_answers, name="redis-probe", daemon=True).start()
            return None

    def _close_when_it_answers(self) -> None:
        try:
            while self._times_out():
                time.sleep(0.2)
        finally:
            self._open.release()

    def _times_out(self) -> bool:
        with suppress(RedisError):
            try:
                self._probe()
            except RedisTimeout:
                return True
        return False
