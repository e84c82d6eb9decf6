"""How a view says that its request is heavy. The web process drops it, and a subprocess runs it from the start.

Anywhere else, as in that subprocess, a stream or a worker, these calls do nothing. portal/heavy/ has the other side.
"""

from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from datetime import date

_MAX_LIGHT_DAYS = 62


class Deferred(Exception):
    """Ends the view. Its response is never sent."""


@dataclass
class Deferral:
    is_reading: bool  # the request is a GET or a HEAD
    is_possible: bool = True  # until the response starts
    is_wanted: bool = False


current: ContextVar[Deferral | None] = ContextVar("deferral", default=None)


def defer_if(is_heavy: Callable[[], object]) -> None:
    """Only for a place that no request reaches after it has written something."""
    if (deferral := current.get()) and deferral.is_possible and is_heavy():
        deferral.is_wanted = True
        raise Deferred


def defer_reading_if(is_heavy: Callable[[], object]) -> None:
    """Safe anywhere, since it leaves alone a request that may have written something."""
    if (deferral := current.get()) and deferral.is_reading:
        defer_if(is_heavy)


def defer_long_report(first: date, last: date) -> None:
    defer_reading_if(lambda: (last - first).days > _MAX_LIGHT_DAYS)
