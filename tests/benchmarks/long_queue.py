"""From a request to its pods, and the idle worker's CPU, with and without another team's 5,000 queued jobs."""

import time
from collections import defaultdict

from tests.benchmarks.figures import compared, cpu_seconds
from tests.e2e.admin import sql
from tests.e2e.jobs import workers
from tests.e2e.waiting import wait_for

_TEAM = """
Team.objects.get_or_create(slug="backlog")[0].quotas.get_or_create(gpu_type_id="a100", guarantee=1, limit=1)
"""
_COPIES = """
from jobs import lifecycle
job = Job.objects.get(pk="{id}")
same = {{name: getattr(job, name) for name in ("team", "owner", "spec", "demand", "gpus")}}
lifecycle.enqueue([Job(name="backlog", **same) for _ in range({count})])
"""


def run(rig, submit, rounds=4, requests=4, queue=5000, idle_seconds=10):
    sandbox, seconds, idle = rig.sandbox, defaultdict(list), defaultdict(float)
    sandbox.shell(_TEAM)
    blocker = submit(user="admin", team="backlog", on="onprem")  # it uses up its team's limit
    blocker.reach("running")
    submit(["true"], workers(2), on="onprem").reach("succeeded")  # warms connections and imports
    sandbox.shell(_COPIES.format(id=blocker.id, count=queue))
    for _ in range(rounds):
        for state in ("queued", "cancelled"):
            _set_backlog(sandbox, state)
            for _ in range(requests):
                rig.await_calm()
                began = time.perf_counter()
                job = submit(["true"], workers(2), on="onprem")
                seconds[state].append(rig.when(job.id, "existing", 2) - began)
                job.reach("succeeded")
            before = cpu_seconds(sandbox.pid("worker"))
            time.sleep(idle_seconds)  # the length of the measurement
            idle[state] += (cpu_seconds(sandbox.pid("worker")) - before) / idle_seconds / rounds * 100
    blocker.post("cancel")
    blocker.reach("cancelled")
    return {
        "request_to_pods": compared(seconds["queued"], seconds["cancelled"]),
        "idle_worker_per_cent_of_a_core": {"with": round(idle["queued"], 1), "without": round(idle["cancelled"], 1)},
    }


def _set_backlog(sandbox, state):
    """Returns once the scheduler has taken that in, and has given each job its reason."""
    update = "UPDATE jobs_job SET state = %s, finished_at = CASE WHEN %s THEN now() END WHERE name = 'backlog'"
    sql(sandbox, update, state, state == "cancelled")
    unseen = "SELECT 1 FROM jobs_inputchange WHERE kind <> 'mark'"
    unexplained = "SELECT 1 FROM jobs_job WHERE state = 'queued' AND place IS NULL"
    wait_for(lambda: not sql(sandbox, f"{unseen} UNION ALL {unexplained} LIMIT 1"), 300)
