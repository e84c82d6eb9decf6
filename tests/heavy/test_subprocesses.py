import json
import os
import signal
from pathlib import Path

import httpx

from jobs.models import Job, LogChunk
from portal.accounts import tokens
from portal.heavy.bodies import MAX_LIGHT_BYTES
from tests.benchmarks.figures import children
from tests.e2e.waiting import wait_for
from tests.jobs.api.conftest import errors
from tests.jobs.api.rows import replica_of, running, spec
from tests.server import web_process


def has_ended(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] == "Z"
    except OSError:
        return True


def test_heavy_requests_get_their_answers_from_a_subprocess_that_is_replaced_and_ends_with_its_parent(
    transactional_db, user
):
    job, large = running(user), spec(files={"data.txt": "x" * MAX_LIGHT_BYTES})
    LogChunk.objects.create(replica=replica_of(job), offset=0, text="a line\n" * 200_000 + "损失 -> 1\n")
    headers = {"Authorization": f"Bearer {tokens.issue(user, 'test')}", "Content-Type": "application/json"}
    with (
        web_process() as (url, web),
        httpx.Client(base_url=f"{url}/api/v1/", headers=headers, timeout=180, trust_env=False) as http,
    ):
        assert http.post("jobs/", json=spec()).status_code == 201
        assert children(web.pid) == []

        found = http.get(f"jobs/{job.pk}/logs/search/", params={"text": "损失"}).json()
        assert [match["line"] for match in found["matches"]] == ["损失 -> 1"]
        body = json.dumps(large).encode()
        made = http.post("jobs/", content=iter([body[:9], body[9:]])).json()
        assert http.get(f"jobs/{made['id']}/").json()["spec"]["files"] == large["files"]
        assert "unknown" in errors(http.post("jobs/", json=large | {"unknown": 1}), 400)
        errors(http.post("jobs/", json=large, headers={"Authorization": "Bearer wrong"}), 401)

        [first] = children(web.pid)
        os.kill(first, signal.SIGKILL)
        wait_for(lambda: has_ended(first))
        statuses = (
            http.post("sweeps/", json={"job": spec(), "grid": {"A": list(range(40))}}).status_code for _ in "12"
        )
        assert 201 in statuses  # the first gets 503 if a thread of the old one has yet to end
        assert Job.objects.count() == 43
        [second] = children(web.pid)
    wait_for(lambda: has_ended(second))
