"""Makes calls that do not depend on each other at the same time, so that they take as long as the slowest."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")

_AT_ONCE = 8


def in_parallel(calls: Sequence[Callable[[], T]]) -> list[T]:
    """The results in order, or the error of the first that failed. The calls must not use the database."""
    if len(calls) < 2:
        return [call() for call in calls]
    # Threads of its own: in a shared pool, a cluster that hangs would hold up the others.
    threads = ThreadPoolExecutor(_AT_ONCE, "call")
    try:
        return [future.result() for future in [threads.submit(call) for call in calls]]
    finally:
        threads.shutdown(cancel_futures=True)
