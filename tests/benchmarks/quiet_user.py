"""It imports no Django, since it runs in a process of its own."""

import time

import httpx


def poll(url, token, seconds):
    """Returns the times and the statuses of its requests."""
    times, statuses = [], []
    with httpx.Client(headers={"Authorization": f"Bearer {token}"}, timeout=60, trust_env=False) as http:
        until = time.monotonic() + seconds
        while time.monotonic() < until:
            began = time.perf_counter()
            statuses.append(http.get(f"{url}/api/v1/me/").status_code)
            times.append(time.perf_counter() - began)
            time.sleep(0.05)
    return times, statuses
