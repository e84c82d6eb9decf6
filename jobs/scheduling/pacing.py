"""While jobs keep coming, costly passes rest. So a burst is served in batches, and launches get their turn."""

import time
from threading import Lock

from jobs.scheduling.passes import run_pass

_CHEAP_SECONDS = 0.025
_LONGEST_REST_SECONDS = 1


def rest_after(cpu_seconds: float, newcomers: int, earlier_newcomers: int) -> float:
    """One submission is no burst, so only the second pass in a row with new jobs is followed by a rest."""
    if not (newcomers and earlier_newcomers):
        return 0
    return min(max(20 * (cpu_seconds - _CHEAP_SECONDS), 0), _LONGEST_REST_SECONDS)


class Pacer:
    def __init__(self) -> None:
        self._turn, self._newcomers = Lock(), 0

    def run_pass(self) -> None:
        with self._turn:
            began, earlier = time.thread_time(), self._newcomers
            self._newcomers = run_pass()
            time.sleep(rest_after(time.thread_time() - began, self._newcomers, earlier))
