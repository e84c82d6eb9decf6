"""The watcher's full list of 7,500 simulated nodes and 20,000 pods on a real API server, against the raw lists."""

import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from django.conf import settings

from jobs.models import Cluster, Node
from portal.sandbox import clusters
from portal.sandbox.home import Home
from tests.benchmarks.figures import compared, megabytes
from tests.benchmarks.rig import GPU, direct_client
from tests.benchmarks.simulated_nodes import status
from tests.e2e.waiting import wait_for
from tests.factories import make_cluster, make_pool
from tests.sandbox.test_supervisor import descendants

NODES, PODS = 7500, 20_000


def run(rounds=5):
    with tempfile.TemporaryDirectory() as folder, clusters.started(Home(Path(folder))) as (cluster, _):
        with cluster.connected():
            client = direct_client(cluster.kubeconfig)
            wait_for(lambda: client.get("/api/v1/namespaces/default/serviceaccounts").json()["items"])
        _pause_controllers()
        _fill(client)
        make_cluster(seen_at=None, kubeconfig_file=str(cluster.kubeconfig))
        make_pool(nodes=0)
        command = [sys.executable, "-m", "django", "watch"]
        with subprocess.Popen(command, env=os.environ | _own_services()) as watcher:
            try:
                wait_for(lambda: Node.objects.count() == NODES and Cluster.objects.get().seen_at, 300, every=1)
                raw, relisted = zip(*((_fetch(client), _relist(number)) for number in range(rounds)), strict=True)
                return compared(relisted, raw) | {"watcher_peak_megabytes": megabytes(watcher.pid, "VmHWM")}
            finally:
                watcher.terminate()


def _pause_controllers():
    """They would set about evicting the pods of nodes that have no kubelet."""
    for pid in descendants(os.getpid()):
        if (name := Path(f"/proc/{pid}/comm")).exists() and name.read_text().startswith(("kube-contr", "kube-sched")):
            os.kill(pid, signal.SIGSTOP)


def _fill(client):
    container = {"name": "main", "image": "other", "resources": {"limits": {GPU: "1", "cpu": "4", "memory": "16Gi"}}}

    def node(number):
        client.post("/api/v1/nodes", json={"metadata": {"name": f"node-{number}"}, "status": status(4)})

    def pod(number):
        spec = {"nodeName": f"node-{number % NODES}", "containers": [container]}
        client.post("/api/v1/namespaces/default/pods", json={"metadata": {"name": f"pod-{number}"}, "spec": spec})

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(node, range(NODES)))
        list(threads.map(pod, range(PODS)))


def _fetch(client):
    began = time.perf_counter()
    for kind in ("nodes", "pods"):
        query = {"limit": 500}
        while True:
            head = client.get(f"/api/v1/{kind}", params=query, headers={"Accept-Encoding": "identity"}).content[:1000]
            if not (token := re.search(rb'"continue":"([^"]+)"', head)):
                break
            query["continue"] = token[1].decode()
    return time.perf_counter() - began


def _relist(number):
    """From a new leader's taking the lease until it has compared all with the database."""
    old = Cluster.objects.get().lease_holder
    Cluster.objects.update(kubeconfig=f"a change of credential brings a new leader: {number}")
    wait_for(lambda: Cluster.objects.get().lease_holder not in ("", old), every=0.02)
    began, seen = time.perf_counter(), Cluster.objects.get().seen_at
    wait_for(lambda: Cluster.objects.get().seen_at != seen, 120, every=0.1)
    return time.perf_counter() - began


def _own_services():
    database = "postgres://{USER}:{PASSWORD}@{HOST}:{PORT}/{NAME}".format(**settings.DATABASES["default"])
    return {"DATABASE_URL": database, "REDIS_URL": settings.REDIS_URL}
