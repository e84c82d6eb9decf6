"""A circuit breaker. A Redis that is down refuses at once, but one that is paused would cost every call a time-out."""

import logging
import threading
import time
from collections.abc import Callable
from typing import TypeVar

from kombu.exceptions import OperationalError
from redis import RedisError

log = logging.getLogger(__name__)

T = TypeVar("T")

_SLOW_SECONDS = 0.5  # less than any time-out. A host name that does not resolve can take longer than those.


class Breaker:
    """After one slow failure it lets no call through, until `probe`, in a thread, succeeds or fails quickly."""

    def __init__(self, probe: Callable[[], object]) -> None:
        self._probe = probe
        self._open = threading.Lock()  # held by that thread

    def call(self, function: Callable[[], T]) -> T | None:
        """None if Redis does not answer."""
        if self._open.locked():
            return None
        began = time.monotonic()
        try:
            return function()
        except (RedisError, OperationalError) as error:
            log.warning("Redis does not answer: %s", error)
            if time.monotonic() - began > _SLOW_SECONDS and self._open.acquire(blocking=False):
                threading.Thread(target=self._close_when_it_answers, name="redis-probe", daemon=True).start()
            return None

    def _close_when_it_answers(self) -> None:
        try:
            while self._fails_slowly():
                time.sleep(0.2)
        finally:
            self._open.release()

    def _fails_slowly(self) -> bool:
        began = time.monotonic()
        try:
            self._probe()
        except RedisError:
            return time.monotonic() - began > _SLOW_SECONDS
        return False
