"""The watcher's full list of 7,500 simulated nodes and 20,000 pods on a real API server, against the raw lists.

Four pods in five are replicas of 2,000 open attempts, and the rest are other owners'.
"""

import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from jobs import lifecycle
from jobs.models import Cluster, Installation, Node, Replica
from jobs.scheduling.passes import run_pass
from jobs.workloads import ATTEMPT_LABEL, INDEX_ANNOTATION, INSTALLATION_LABEL, JOB_LABEL, ROLE_LABEL
from portal.sandbox import clusters
from portal.sandbox.home import Home
from portal.sandbox.versions import KubernetesVersion
from tests.benchmarks.figures import compared, megabytes
from tests.benchmarks.rig import GPU, direct_client
from tests.benchmarks.simulated_nodes import status
from tests.e2e.waiting import wait_for
from tests.factories import make_cluster, make_pool, make_team, make_user
from tests.jobs.scheduling.rows import unsaved
from tests.sandbox.test_supervisor import descendants
from tests.server import own_services

REPLICAS = 8


def run(rounds=5, nodes=7500, pods=20_000):
    version = KubernetesVersion.parse(os.environ.get("SLIPWAY_SANDBOX_KUBERNETES", ""))
    with tempfile.TemporaryDirectory() as folder, clusters.started(Home(Path(folder)), version) as (cluster, _):
        with cluster.connected():
            client = direct_client(cluster.kubeconfig)
            wait_for(lambda: client.get("/api/v1/namespaces/default/serviceaccounts").json()["items"])
        _pause_controllers()
        make_cluster(kubeconfig_file=str(cluster.kubeconfig))
        _fill(client, nodes, pods, _admit(attempts=pods // 10))
        Cluster.objects.update(seen_at=None)
        command = [sys.executable, "-m", "django", "watch"]
        with subprocess.Popen(command, env=os.environ | own_services()) as watcher:
            try:
                wait_for(lambda: Node.objects.count() == nodes and Cluster.objects.get().seen_at, 300, every=1)
                wait_for(lambda: not Replica.objects.filter(pod_uid="").exists(), 300, every=1)
                raw, relisted = zip(*((_fetch(client), _relist(number)) for number in range(rounds)), strict=True)
                return compared(relisted, raw) | {"watcher_peak_megabytes": megabytes(watcher.pid, "VmHWM")}
            finally:
                watcher.terminate()


def _pause_controllers():
    """They would set about evicting the pods of nodes that have no kubelet."""
    for pid in descendants(os.getpid()):
        if (name := Path(f"/proc/{pid}/comm")).exists() and name.read_text().startswith(("kube-contr", "kube-sched")):
            os.kill(pid, signal.SIGSTOP)


def _admit(attempts):
    """Returns the labels and annotations of each replica's pod."""
    make_pool(nodes=attempts * REPLICAS // 4)
    team = make_team(limit=attempts * REPLICAS)
    owner = make_user("vision-user", team)
    lifecycle.enqueue([unsaved(team, owner, REPLICAS, 1) for _ in range(attempts)])
    run_pass()
    assert Replica.objects.count() == attempts * REPLICAS
    common = {INSTALLATION_LABEL: Installation.get().label, ATTEMPT_LABEL: "1", ROLE_LABEL: "worker"}
    return [
        {"labels": common | {JOB_LABEL: job}, "annotations": {INDEX_ANNOTATION: str(index)}}
        for job, index in Replica.objects.values_list("attempt__job", "index")
    ]


def _fill(client, nodes, pods, replicas):
    container = {"name": "main", "image": "other", "resources": {"limits": {GPU: "1", "cpu": "4", "memory": "16Gi"}}}

    def node(number):
        client.post("/api/v1/nodes", json={"metadata": {"name": f"node-{number}"}, "status": status(4)})

    def pod(number):
        spec = {"nodeName": f"node-{number % nodes}", "containers": [container]}
        metadata = {"name": f"pod-{number}"} | (replicas[number] if number < len(replicas) else {})
        client.post("/api/v1/namespaces/default/pods", json={"metadata": metadata, "spec": spec})

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(node, range(nodes)))
        list(threads.map(pod, range(pods)))


def _fetch(client):
    """Both lists at once, as the watcher does."""

    def fetch(kind):
        query = {"limit": 500}
        while True:
            head = client.get(f"/api/v1/{kind}", params=query, headers={"Accept-Encoding": "identity"}).content[:1000]
            if not (token := re.search(rb'"continue":"([^"]+)"', head)):
                return
            query["continue"] = token[1].decode()

    began = time.perf_counter()
    with ThreadPoolExecutor(2) as threads:
        list(threads.map(fetch, ("nodes", "pods")))
    return time.perf_counter() - began


def _relist(number):
    """From a new leader's taking the lease until it has compared all with the database."""
    old = Cluster.objects.get().lease_holder
    Cluster.objects.update(kubeconfig=f"a change of credential brings a new leader: {number}")
    wait_for(lambda: Cluster.objects.get().lease_holder not in ("", old), every=0.02)
    began, seen = time.perf_counter(), Cluster.objects.get().seen_at
    wait_for(lambda: Cluster.objects.get().seen_at != seen, 120, every=0.1)
    return time.perf_counter() - began
