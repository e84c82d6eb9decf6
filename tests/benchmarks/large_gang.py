"""Another team's launches while a gang of 1,024 starts and stops. The nodes are simulated, so no pod runs."""

import itertools
import time

from tests.benchmarks.burst import add_pool, own_rig
from tests.benchmarks.figures import compared
from tests.e2e.admin import sql
from tests.e2e.jobs import Submitter, workers

_SMALL = {"cpu": "10m", "memory": "8Mi"}
# Of the launches after the gang's. It includes the wait for the API server to create the Job, but not the watch's lag.
_UNTIL_RESUMED = """
SELECT round(extract(epoch FROM max(launched_at - job.created_at)) * 1000)::int AS slowest_until_resumed_ms
FROM jobs_attempt JOIN jobs_job job ON job.id = job_id
WHERE job.created_at > (SELECT created_at FROM jobs_job WHERE id = %s)"""


def run(replicas=1024):
    with own_rig(nodes=20) as rig:
        add_pool(rig.sandbox, nodes=20, limit=replicas)
        submit, teams = Submitter(rig.sandbox, "gang"), itertools.cycle(range(1, 10))

        def launch():
            time.sleep(1)  # the other team's pace
            began = time.perf_counter()
            job = submit(["true"], workers(**_SMALL), user="admin", team=f"burst-{next(teams)}")
            return rig.when(job.id, "existing", 1) - began

        def launches_until(is_done):
            began, times = time.perf_counter(), [launch()]
            while not is_done() and len(times) < 100:
                times.append(launch())
            return compared(times, usual) | {"gang_seconds": round(time.perf_counter() - began), "done": is_done()}

        def is_removed():
            """No kubelet confirms a pod's removal here, so this ends once all have been told to stop."""
            alive = "SELECT 1 FROM jobs_replica r JOIN jobs_attempt a ON a.id = attempt_id WHERE job_id = %s"
            return not sql(rig.sandbox, f"{alive} AND r.state = 'pending' LIMIT 1", gang.id)

        usual = [launch() for _ in range(18)][9:]  # each team's first launch makes its namespace
        gang = submit(["true"], workers(replicas, **_SMALL), user="admin", team="burst-0", framework="pytorch")
        starting = launches_until(lambda: rig.count(gang.id, "existing") == replicas)
        gang.post("cancel")
        stopping = launches_until(is_removed)
        (ours,) = sql(rig.sandbox, _UNTIL_RESUMED, gang.id)
        return {"while_it_starts": starting, "while_it_stops": stopping} | ours
