"""Keeps the scheduler from taking the worker's time. A lone job meets no pause, and a burst is handled in batches."""

from dataclasses import dataclass

_SHARE = 0.1  # of a core
_CREDIT_SECONDS = 3  # it may save up its share of so long
_LONGEST_PAUSE_SECONDS = 0.5


@dataclass
class Pacer:
    """A token bucket of CPU time. Times are those of `time.monotonic`."""

    resume_at: float = 0

    def spend(self, cpu_seconds: float, now: float) -> None:
        paid_at = max(self.resume_at, now - _CREDIT_SECONDS) + cpu_seconds / _SHARE
        self.resume_at = min(paid_at, now + _LONGEST_PAUSE_SECONDS)
