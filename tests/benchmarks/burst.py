"""1,000 one-pod jobs of 10 teams from 8 threads, until all pods exist. The nodes are simulated, so no pod runs.

Each side gets a new sandbox for each round, since clearing up takes longer than starting one.
"""

import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from tests.benchmarks.figures import PROCESSES, compared, cpu_seconds
from tests.benchmarks.rig import Rig
from tests.benchmarks.simulated_nodes import LABELS, simulated_nodes
from tests.e2e.admin import sql
from tests.e2e.jobs import Submitter, workers
from tests.e2e.sandbox import Sandbox
from tests.e2e.waiting import wait_for

JOBS, NODES = 1000, 16
_SET_UP = """
kind = GpuType.objects.create(name="simulated")
shape = dict(gpu_type=kind, node_gpus=64, node_cpu=10**6, node_memory=2**40, max_nodes={nodes}, node_selector={labels})
Cluster.objects.get(name="onprem").pools.create(name="simulated", **shape)
for number in range(10):
    Team.objects.create(slug=f"burst-{{number}}").quotas.create(gpu_type=kind, limit={limit})
"""


def run(rounds=3):
    plain, ours, costs = zip(*((_plainly(), *_through_slipway()) for _ in range(rounds)), strict=True)
    return compared(ours, plain) | {"each_burst": costs}


def add_pool(sandbox, nodes=NODES, limit=100):
    """Of the simulated nodes, with ten teams that may each use `limit` of its GPUs."""
    sandbox.shell(_SET_UP.format(nodes=nodes, labels=LABELS, limit=limit))
    usable = "SELECT 1 FROM jobs_node WHERE name LIKE 'simulated-%' AND ready AND schedulable"
    wait_for(lambda: len(sql(sandbox, usable)) == nodes)


def _plainly():
    """The portal has no pool of these nodes, so it does not slow its own baseline."""
    with own_rig() as rig:
        return _time(rig, lambda _: rig.create_plain_job(1, nodeSelector=LABELS))


def _through_slipway():
    with own_rig() as rig:
        sandbox, roles = rig.sandbox, workers(cpu="10m", memory="8Mi")
        add_pool(sandbox)
        submit, before = Submitter(sandbox, "burst"), _spent(sandbox)
        seconds = _time(rig, lambda number: submit(["true"], roles, user="admin", team=f"burst-{number % 10}").id)
        return seconds, {name: round(after - before[name], 1) for name, after in _spent(sandbox).items()}


@contextmanager
def own_rig(nodes=NODES):
    with (
        tempfile.TemporaryDirectory() as home,
        Sandbox.started(Path(home)) as sandbox,
        simulated_nodes(rig := Rig(sandbox), nodes),
    ):
        yield rig


def _time(rig, create):
    rig.await_calm()
    began = time.perf_counter()
    with ThreadPoolExecutor(8) as threads:
        names = list(threads.map(create, range(JOBS)))
    return max(rig.when(name, "existing", 1) for name in names) - began


def _spent(sandbox):
    (row,) = sql(sandbox, "SELECT count(DISTINCT created_at) AS passes FROM jobs_attempt")  # those that admitted
    return row | {f"{name}_cpu_seconds": cpu_seconds(sandbox.pid(name)) for name in PROCESSES}
