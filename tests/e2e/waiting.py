import time

import httpx
import psycopg


def wait_for(condition, timeout=60, *, until=bool, every=None):
    """Call `condition` until `until` accepts its value, and return that value.

    A failed assertion or connection inside counts as "not yet". On a time-out, the error shows what was last seen, so
    `wait_for(lambda: job()["state"], until=lambda state: state == "running")` says more than a bare comparison.
    """
    deadline = time.monotonic() + timeout
    while True:
        began = time.monotonic()
        try:
            seen = condition()
            if until(seen):
                return seen
        except (AssertionError, httpx.TransportError, psycopg.OperationalError) as error:
            seen = error
        if time.monotonic() > deadline:
            code = getattr(condition, "__code__", None)
            where = f"{code.co_filename}:{code.co_firstlineno}" if code else condition
            raise AssertionError(f"Waited {timeout} s for {where}. Last seen: {seen!r}")
        # Costly looks are rarer, or they would slow what they wait for.
        time.sleep(min(max(8 * (time.monotonic() - began), 0.2), 1) if every is None else every)
