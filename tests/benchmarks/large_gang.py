"""Other teams' launches while a gang of 1,024 starts and stops. The nodes are simulated, so no pod runs.

Plain Kubernetes does the same in a sandbox of its own, which shows how much of the delay is the cluster's.
"""

import itertools
import time

from tests.benchmarks.burst import add_pool, own_rig
from tests.benchmarks.figures import compared
from tests.benchmarks.rig import NAMESPACE, Rig
from tests.benchmarks.simulated_nodes import LABELS
from tests.e2e.jobs import Submitter, workers

_NODES = 20
_SMALL = {"cpu": "10m", "memory": "8Mi"}
_NOT_THE_GANG = "plain!=gang,slipway/team!=burst-0"


def run(replicas=1024):
    return {"plain": _plainly(replicas), "slipway": _through_slipway(replicas)}


def _plainly(replicas):
    with own_rig(_NODES) as rig:

        def create(pods=1, name=None):
            return rig.create_plain_job(pods, name, nodeSelector=LABELS)

        def delete(name):
            path = f"/apis/batch/v1/namespaces/{NAMESPACE}/jobs/{name}"
            rig.cluster.delete(path, params={"propagationPolicy": "Foreground"})

        return _measure(rig, replicas, create, lambda: create(replicas, "gang"), delete)


def _through_slipway(replicas):
    with own_rig(_NODES) as rig:
        add_pool(rig.sandbox, _NODES, limit=replicas)
        submit, teams, jobs = Submitter(rig.sandbox, "gang"), itertools.cycle(range(1, 10)), {}

        def create(team, pods=1, **spec):
            job = submit(["true"], workers(pods, **_SMALL), user="admin", team=f"burst-{team}", **spec)
            jobs[job.id] = job
            return job.id

        return _measure(
            rig,
            replicas,
            create_small=lambda: create(next(teams)),
            create_gang=lambda: create(0, replicas, framework="pytorch"),
            stop=lambda name: jobs[name].post("cancel"),
        )


def _measure(rig, replicas, create_small, create_gang, stop):
    others = Rig(rig.sandbox, _NOT_THE_GANG)  # a watch that also carries the gang falls up to half a minute behind

    def launch():
        time.sleep(1)  # the other teams' pace
        began = time.perf_counter()
        return others.when(create_small(), "existing", 1) - began

    def launches_until(stage):
        began, times = time.perf_counter(), [launch()]
        while rig.count(gang, stage) < replicas and len(times) < 100:
            times.append(launch())
        seconds = rig.when(gang, stage, replicas) - began
        return compared(times, usual) | {"slowest_ms": round(max(times) * 1000), "gang_seconds": round(seconds)}

    usual = [launch() for _ in range(18)][9:]  # each team's first launch makes its namespace
    gang = create_gang()
    starting = launches_until("bound")
    stop(gang)
    return {"while_it_starts": starting, "while_it_stops": launches_until("deleted")}
