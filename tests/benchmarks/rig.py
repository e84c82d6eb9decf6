"""What the benchmarks on a sandbox share: a direct view of its cluster, the plain baseline, and the figures."""

import json
import ssl
import statistics
import threading
import time
from collections import defaultdict
from pathlib import Path
from uuid import uuid4

import httpx

from tests.e2e.waiting import wait_for

NAMESPACE = "slipway-vision"
GPU = "nvidia.com/gpu"


def direct_client(kubeconfig):
    folder = Path(kubeconfig).parent
    tls = ssl.create_default_context(cafile=folder / "ca.pem")
    tls.load_cert_chain(folder / "admin.pem")
    server = json.loads(Path(kubeconfig).read_text())["clusters"][0]["cluster"]["server"]
    checked = {"response": [httpx.Response.raise_for_status]}
    return httpx.Client(base_url=server, verify=tls, trust_env=False, timeout=120, event_hooks=checked)


class Rig:
    def __init__(self, sandbox):
        self.sandbox, self.cluster = sandbox, direct_client(sandbox.kubeconfigs["onprem"])
        self._seen = defaultdict(dict)  # by job and stage: when each pod first got there
        threading.Thread(target=self._watch, daemon=True).start()

    def count(self, job, stage):
        return len(self._seen[job, stage])

    def when(self, job, stage, pods):
        """The moment at which the last of a job's pods was seen `existing`, `Running` or `Succeeded`."""
        wait_for(lambda: self.count(job, stage) >= pods, 300, every=0.05)
        return max(self._seen[job, stage].values())

    def create_plain(self, pods):
        name = f"plain-{uuid4().hex[:10]}"
        labels = {"plain": name, "bench": "plain"}
        metadata = {"name": name, "labels": labels}
        container = {"name": "main", "image": self.sandbox.busybox_image, "command": ["true"]}
        pod = {"restartPolicy": "Never", "subdomain": name}
        pod["containers"] = [container | {"resources": {"limits": {GPU: "1"}}}]
        job = {"completionMode": "Indexed", "completions": pods, "parallelism": pods, "backoffLimitPerIndex": 0}
        job["template"] = {"metadata": {"labels": labels}, "spec": pod}
        body = {"metadata": metadata, "spec": {"clusterIP": "None", "selector": labels}}
        self.cluster.post(f"/api/v1/namespaces/{NAMESPACE}/services", json=body)
        self.cluster.post(f"/apis/batch/v1/namespaces/{NAMESPACE}/jobs", json={"metadata": metadata, "spec": job})
        return name

    def time_plain(self):
        began = time.perf_counter()
        name = self.create_plain(2)
        seconds = self.when(name, "existing", 2) - began
        self.when(name, "Succeeded", 2)
        self.remove_plain()
        return seconds

    def remove_plain(self):
        query = {"labelSelector": "bench=plain", "propagationPolicy": "Background", "gracePeriodSeconds": 0}
        for root, kind in (("/apis/batch/v1", "jobs"), ("/api/v1", "services"), ("/api/v1", "pods")):
            self.cluster.delete(f"{root}/namespaces/{NAMESPACE}/{kind}", params=query)
        wait_for(lambda: not self.cluster.get("/api/v1/pods", params=query).json()["items"], 300)

    def _watch(self):
        with self.cluster.stream("GET", "/api/v1/pods", params={"watch": "true"}, timeout=None) as response:
            for line in response.iter_lines():
                now, pod = time.perf_counter(), json.loads(line)["object"]
                labels = pod["metadata"].get("labels", {})
                if (job := labels.get("slipway/job") or labels.get("plain")) and not pod["spec"].get("schedulingGates"):
                    for stage in ("existing", pod["status"]["phase"]):
                        self._seen[job, stage].setdefault(pod["metadata"]["uid"], now)


def compared(ours, baseline):
    """In milliseconds, and as multiples of the baseline's median."""
    unit, median, p95 = statistics.median(baseline), statistics.median(ours), _p95(ours)
    return {
        "runs": len(ours),
        "median_ms": round(median * 1000, 1),
        "p95_ms": round(p95 * 1000, 1),
        "baseline_median_ms": round(unit * 1000, 1),
        "baseline_p95_ms": round(_p95(baseline) * 1000, 1),
        "median_ratio": round(median / unit, 1),
        "p95_ratio": round(p95 / unit, 1),
    }


def megabytes(pid):
    status = dict(line.split(":", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    return int(status["VmRSS"].split()[0]) // 1024


def _p95(samples):
    return statistics.quantiles(samples, n=20, method="inclusive")[-1] if len(samples) > 1 else samples[0]
