"""Node objects with no kubelet behind them. Pods are bound to them, and never run."""

import threading
from contextlib import contextmanager
from datetime import UTC, datetime

from tests.benchmarks.rig import GPU
from tests.e2e.waiting import wait_for

LABELS = {"slipway/pool": "simulated"}


def status(gpus):
    room = {GPU: str(gpus), "cpu": "1000", "memory": "1Ti", "pods": "110"}
    ready = {"type": "Ready", "status": "True", "lastHeartbeatTime": f"{datetime.now(UTC):%FT%TZ}"}
    return {"conditions": [ready], "capacity": room, "allocatable": room}


@contextmanager
def simulated_nodes(rig, count):
    names, done = [f"simulated-{number}" for number in range(count)], threading.Event()

    def keep_ready():
        headers = {"Content-Type": "application/merge-patch+json"}
        while not done.wait(4):
            for name in names:
                rig.cluster.patch(f"/api/v1/nodes/{name}/status", json={"status": status(64)}, headers=headers)

    for name in names:
        metadata = {"name": name, "labels": LABELS | {"kubernetes.io/hostname": name}}
        rig.cluster.post("/api/v1/nodes", json={"metadata": metadata, "status": status(64)})
    (heart := threading.Thread(target=keep_ready, daemon=True)).start()
    try:
        wait_for(lambda: all("taints" not in rig.cluster.get(f"/api/v1/nodes/{name}").json()["spec"] for name in names))
        yield
    finally:
        done.set()
        heart.join()
