"""What the benchmarks on a sandbox share: a direct view of its cluster, and the plain baseline."""

import json
import random
import ssl
import threading
import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from uuid import uuid4

import httpx

from tests.e2e.waiting import wait_for

NAMESPACE = "slipway-vision"
GPU = "nvidia.com/gpu"
_TIMERS_SECONDS = 2  # the period of the heartbeats, of the tick and of the timed pass


def direct_client(kubeconfig):
    folder = Path(kubeconfig).parent
    tls = ssl.create_default_context(cafile=folder / "ca.pem")
    tls.load_cert_chain(folder / "admin.pem")
    server = json.loads(Path(kubeconfig).read_text())["clusters"][0]["cluster"]["server"]
    checked = {"response": [httpx.Response.raise_for_status]}
    return httpx.Client(base_url=server, verify=tls, trust_env=False, timeout=120, event_hooks=checked)


class Rig:
    def __init__(self, sandbox, pods=""):
        """`pods` is a label selector for those that it watches."""
        self.sandbox, self.cluster = sandbox, direct_client(sandbox.kubeconfigs["onprem"])
        self._seen = defaultdict(dict)  # by job and stage: when each pod first got there
        self._random = random.Random(0)
        threading.Thread(target=self._watch, args=[pods], daemon=True).start()

    def count(self, job, stage):
        return len(self._seen[job, stage])

    def when(self, job, stage, pods):
        """The moment at which the last of a job's pods was seen `existing`, `bound`, in a phase, or `deleted`."""
        wait_for(lambda: self.count(job, stage) >= pods, 300, every=0.05)
        return max(self._seen[job, stage].values())

    def create_plain_job(self, pods, name=None, command=("true",), **pod):
        name = name or _new_name()
        labels = {"plain": name, "bench": "plain"}
        container = {"name": "main", "image": self.sandbox.busybox_image, "command": command}
        pod |= {"restartPolicy": "Never", "containers": [container | {"resources": {"limits": {GPU: "1"}}}]}
        job = {"completionMode": "Indexed", "completions": pods, "parallelism": pods, "backoffLimitPerIndex": 0}
        job["template"] = {"metadata": {"labels": labels}, "spec": pod}
        body = {"metadata": {"name": name, "labels": labels}, "spec": job}
        self.cluster.post(f"/apis/batch/v1/namespaces/{NAMESPACE}/jobs", json=body)
        return name

    def create_plain_gang(self, command=("true",)):
        name = _new_name()
        metadata = {"name": name, "labels": {"bench": "plain"}}
        body = {"metadata": metadata, "spec": {"clusterIP": "None", "selector": {"plain": name}}}
        self.cluster.post(f"/api/v1/namespaces/{NAMESPACE}/services", json=body)
        return self.create_plain_job(2, name, command, subdomain=name)

    def time_plain(self):
        self.await_calm()
        began = time.perf_counter()
        name = self.create_plain_gang()
        seconds = self.when(name, "existing", 2) - began
        self.when(name, "Succeeded", 2)
        self.remove_plain()
        return seconds

    def await_calm(self):
        """Until the machine is mostly idle, so that no timing pays for clearing up after the one before.

        Then until a random moment. Rounds take whole seconds, so one side would always meet the timers, or never.
        """

        def idle_share():
            before = _cpu_times()
            time.sleep(0.3)  # the length of the measurement
            spent = [after - start for start, after in zip(before, _cpu_times(), strict=True)]
            return spent[3] / sum(spent)

        with suppress(AssertionError):  # a machine with other work never is
            wait_for(idle_share, 30, until=lambda share: share > 0.6, every=0)
        time.sleep(self._random.uniform(0, _TIMERS_SECONDS))

    def remove_plain(self):
        query = {"labelSelector": "bench=plain", "propagationPolicy": "Background", "gracePeriodSeconds": 0}
        for root, kind in (("/apis/batch/v1", "jobs"), ("/api/v1", "services"), ("/api/v1", "pods")):
            self.cluster.delete(f"{root}/namespaces/{NAMESPACE}/{kind}", params=query)
        wait_for(lambda: not self.cluster.get("/api/v1/pods", params=query).json()["items"], 300)

    def _watch(self, pods):
        """The server ends a watch that falls behind. A new one begins with all pods as they are."""
        query = {"watch": True, "labelSelector": pods}
        with suppress(httpx.TransportError, httpx.HTTPStatusError):  # it ends with the sandbox
            while True:
                with self.cluster.stream("GET", "/api/v1/pods", params=query, timeout=None) as response:
                    for line in response.iter_lines():
                        self._note(time.perf_counter(), json.loads(line)["object"])

    def _note(self, now, pod):
        labels = pod["metadata"].get("labels", {})
        if (job := labels.get("slipway/job") or labels.get("plain")) and not pod["spec"].get("schedulingGates"):
            # With no kubelet to confirm it, a deleted pod stays.
            later = {"bound": pod["spec"].get("nodeName"), "deleted": pod["metadata"].get("deletionTimestamp")}
            for stage in ("existing", pod["status"]["phase"], *filter(later.get, later)):
                self._seen[job, stage].setdefault(pod["metadata"]["uid"], now)


def _new_name():
    return f"plain-{uuid4().hex[:10]}"


def _cpu_times():
    return [int(ticks) for ticks in Path("/proc/stat").read_text().split()[1:9]]
