"""1,000 one-pod jobs of 10 teams from 8 threads, until all pods exist. The nodes are simulated, so no pod runs."""

import time
from concurrent.futures import ThreadPoolExecutor

import redis

from tests.benchmarks.figures import PROCESSES, compared, cpu_seconds
from tests.benchmarks.simulated_nodes import LABELS, simulated_nodes
from tests.e2e.admin import sql
from tests.e2e.jobs import workers
from tests.e2e.waiting import wait_for

_SET_UP = f"""
kind, _ = GpuType.objects.get_or_create(name="simulated")
shape = dict(gpu_type=kind, node_gpus=64, node_cpu=10**6, node_memory=2**40, max_nodes=16, node_selector={LABELS})
Cluster.objects.get(name="onprem").pools.get_or_create(name="simulated", defaults=shape)
for number in range(10):
    team, _ = Team.objects.get_or_create(slug=f"burst-{{number}}")
    team.quotas.get_or_create(gpu_type=kind, limit=100)
"""
_CANCEL_ALL = "from jobs import lifecycle\nfor job in Job.objects.unfinished(): lifecycle.cancel(job, job.owner)"


def run(rig, submit, rounds=3, jobs=1000):
    sandbox, plain, ours, costs = rig.sandbox, [], [], []
    sandbox.shell(_SET_UP)
    counters = redis.Redis.from_url(sandbox.env["REDIS_URL"])

    def through_slipway(number):
        return submit(["true"], workers(cpu="10m", memory="8Mi"), user="admin", team=f"burst-{number % 10}").id

    def spent():
        passes = counters.info("commandstats")["cmdstat_del"]["calls"]  # a pass deletes one key, and nothing else any
        return {"passes": passes} | {f"{name}_cpu_seconds": cpu_seconds(sandbox.pid(name)) for name in PROCESSES}

    with simulated_nodes(rig, 16):
        for _ in range(rounds):
            plain.append(_time(rig, lambda _: rig.create_plain_job(1, nodeSelector=LABELS), jobs))
            rig.remove_plain()
            before = spent()
            ours.append(_time(rig, through_slipway, jobs))
            costs.append({name: round(after - before[name], 1) for name, after in spent().items()})
            _clear(rig)
    return compared(ours, plain) | {"each_burst": costs}


def _time(rig, create, count):
    rig.await_calm()
    began = time.perf_counter()
    with ThreadPoolExecutor(8) as threads:
        names = list(threads.map(create, range(count)))
    return max(rig.when(name, "existing", 1) for name in names) - began


def _clear(rig):
    rig.sandbox.shell(_CANCEL_ALL)

    def cleared():  # no kubelet confirms the end of these pods
        for number in range(10):
            rig.cluster.delete(f"/api/v1/namespaces/slipway-burst-{number}/pods", params={"gracePeriodSeconds": 0})
        return not sql(rig.sandbox, "SELECT 1 FROM jobs_job WHERE finished_at IS NULL LIMIT 1")

    wait_for(cleared, 900, every=2)
