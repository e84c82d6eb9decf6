"""Runs the first example through the API, as a user's script would."""

import logging
import time
from collections.abc import Callable

import httpx

from jobs.examples import EXAMPLES
from portal.sandbox.errors import SandboxError
from slipway.slowdown import stretched

log = logging.getLogger(__name__)

_FINAL_STATES = ("succeeded", "failed", "cancelled")
_TIMEOUT_SECONDS = stretched(1800)  # seconds; a cluster of the user's own may have to pull the image


def client(url: str, token: str) -> httpx.Client:
    headers = {"Authorization": f"Bearer {token}"}
    return httpx.Client(base_url=f"{url}/api/v1/", headers=headers, timeout=stretched(30), trust_env=False)


def submit(api: httpx.Client, image: str, *, may_lack_gpus: bool) -> str:
    """Returns the job's id."""
    spec = EXAMPLES["digits"].spec(image)
    response = api.post("jobs/", json=spec)
    if may_lack_gpus and response.status_code in (400, 422):
        log.info("The example does not fit this cluster with GPUs, so it goes without.")
        spec["roles"]["worker"]["gpus"] = 0
        response = api.post("jobs/", json=spec)
    if response.status_code != 201:
        raise SandboxError(f"The example was refused ({response.status_code}): {response.text[:1000]}")
    return str(response.json()["id"])


def follow(api: httpx.Client, job_id: str, check: Callable[[], object]) -> bool:
    """Show each change of state and then the log. True if the job succeeded."""
    deadline, state, shown = time.monotonic() + _TIMEOUT_SECONDS, "", ""
    while state not in _FINAL_STATES:
        check()
        if time.monotonic() > deadline:
            raise SandboxError(f"The example did not end within {_TIMEOUT_SECONDS // 60} minutes.")
        time.sleep(0.5)
        job = api.get(f"jobs/{job_id}/").raise_for_status().json()
        state, reason = job["state"], (job["reason"] or {}).get("message")
        if (line := f"{state}: {reason}" if reason else state) != shown:
            log.info("  %s", shown := line)
    log.info("\n%s", api.get(f"jobs/{job_id}/logs/").raise_for_status().text)
    return state == "succeeded"
