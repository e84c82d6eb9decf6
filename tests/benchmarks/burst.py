"""1,000 one-pod jobs of 10 teams from 8 threads, until all pods exist. The nodes are simulated, so no pod runs."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import UTC, datetime

import redis

from tests.benchmarks.rig import GPU, compared
from tests.e2e.admin import sql
from tests.e2e.jobs import workers
from tests.e2e.waiting import wait_for

SIMULATED = {"slipway/pool": "simulated"}
_SET_UP = f"""
kind, _ = GpuType.objects.get_or_create(name="simulated")
shape = dict(gpu_type=kind, node_gpus=64, node_cpu=10**6, node_memory=2**40, max_nodes=16, node_selector={SIMULATED})
Cluster.objects.get(name="onprem").pools.get_or_create(name="simulated", defaults=shape)
for number in range(10):
    team, _ = Team.objects.get_or_create(slug=f"burst-{{number}}")
    team.quotas.get_or_create(gpu_type=kind, limit=100)
"""


def run(rig, submit, jobs=1000):
    """Plain goes before and after, so that it sees the same drift."""
    sandbox = rig.sandbox
    sandbox.shell(_SET_UP)
    counters = redis.Redis.from_url(sandbox.env["REDIS_URL"])

    def through_slipway(number):
        return submit(["true"], workers(cpu="1m", memory="1Mi"), user="admin", team=f"burst-{number % 10}").id

    def plainly(_):
        return rig.create_plain(1, service=False, node_selector=SIMULATED)

    def passes():  # each begins by deleting one key, and nothing else deletes any
        return counters.info("commandstats")["cmdstat_del"]["calls"]

    with _simulated_nodes(rig):
        plain = [_time(rig, plainly, jobs)]
        rig.remove_plain()
        before = passes()
        ours = _time(rig, through_slipway, jobs)
        during = passes() - before
        _clear(rig)
        plain.append(_time(rig, plainly, jobs))
        rig.remove_plain()
    return compared([ours], plain) | {"scheduling_passes": during}


def _time(rig, create, count):
    began = time.perf_counter()
    with ThreadPoolExecutor(8) as threads:
        names = list(threads.map(create, range(count)))
    return max(rig.when(name, "existing", 1) for name in names) - began


def _clear(rig):
    rig.sandbox.shell(
        "from jobs import lifecycle\nfor job in Job.objects.unfinished(): lifecycle.cancel(job, job.owner)"
    )

    def cleared():  # no kubelet confirms the end of these pods
        for number in range(10):
            rig.cluster.delete(f"/api/v1/namespaces/slipway-burst-{number}/pods", params={"gracePeriodSeconds": 0})
        return not sql(rig.sandbox, "SELECT 1 FROM jobs_job WHERE finished_at IS NULL LIMIT 1")

    wait_for(cleared, 600, every=2)


@contextmanager
def _simulated_nodes(rig):
    names, done = [f"simulated-{number}" for number in range(16)], threading.Event()
    room = {GPU: "64", "cpu": "1000", "memory": "1Ti", "pods": "110"}

    def keep_ready():
        while True:
            ready = {"type": "Ready", "status": "True", "lastHeartbeatTime": f"{datetime.now(UTC):%FT%TZ}"}
            patch = {"status": {"conditions": [ready], "capacity": room, "allocatable": room}}
            for name in names:
                headers = {"Content-Type": "application/merge-patch+json"}
                rig.cluster.patch(f"/api/v1/nodes/{name}/status", json=patch, headers=headers)
            if done.wait(5):
                return

    for name in names:
        labels = SIMULATED | {"kubernetes.io/hostname": name}
        rig.cluster.post("/api/v1/nodes", json={"metadata": {"name": name, "labels": labels}})
    (heart := threading.Thread(target=keep_ready, daemon=True)).start()
    try:
        usable = "SELECT 1 FROM jobs_node WHERE name LIKE 'simulated-%' AND ready AND schedulable"
        wait_for(lambda: len(sql(rig.sandbox, usable)) == len(names))
        yield
    finally:
        done.set()
        heart.join()
        rig.cluster.delete("/api/v1/nodes", params={"labelSelector": "slipway/pool=simulated"})
