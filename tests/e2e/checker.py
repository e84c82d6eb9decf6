"""Watches the clusters with admin rights for broken promises. It knows nothing of the portal's database or code."""

import json
import threading
from collections import Counter, defaultdict

from kubernetes import client, config
from urllib3.exceptions import HTTPError


class Checker:
    def __init__(self, sandbox, limits):
        self.limits, self.violations, self.peak = limits, [], Counter()
        self._apis = {
            name: client.CoreV1Api(config.new_client_from_config(path)) for name, path in sandbox.kubeconfigs.items()
        }
        self._pods = {name: {} for name in self._apis}
        self._lock, self._done = threading.Lock(), threading.Event()
        self._threads = [threading.Thread(target=self._watch, args=[name], daemon=True) for name in self._apis]

    def __enter__(self):
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_):
        assert all(thread.is_alive() for thread in self._threads), "The checker stopped watching."
        self._done.set()

    def _request(self, cluster, **options):
        return self._apis[cluster].list_pod_for_all_namespaces(
            _preload_content=False, label_selector="slipway/job", **options
        )

    def _watch(self, cluster):
        while not self._done.is_set():
            try:
                listing = json.loads(self._request(cluster).data)
                self._pods[cluster] = _alive(listing["items"])
                version = listing["metadata"]["resourceVersion"]
                for line in self._request(cluster, watch=True, resource_version=version, timeout_seconds=10):
                    event = json.loads(line)
                    if event["type"] != "ERROR":
                        self._see(cluster, event["object"], gone=event["type"] == "DELETED")
            except HTTPError:
                self._done.wait(0.5)

    def _see(self, cluster, pod, gone):
        with self._lock:
            self._pods[cluster].pop(pod["metadata"]["uid"], None)
            self._pods[cluster] |= {} if gone else _alive([pod])
            pods = [pod for pods in self._pods.values() for pod in pods.values()]
            if self._faults(pods):
                # One watch may lag behind the other. Pods that are listed twice were all alive in between.
                first, second = self._list(), self._list()
                pods = [pod for uid, pod in first.items() if uid in second]
                self.violations += [fault for fault in self._faults(pods) if fault not in self.violations]
            self.peak |= _gpus(pods)

    def _list(self):
        return _alive(pod for cluster in self._apis for pod in json.loads(self._request(cluster).data)["items"])

    def _faults(self, pods):
        attempts = defaultdict(set)
        for labels in (pod["metadata"]["labels"] for pod in pods):
            attempts[labels["slipway/job"]].add(labels["slipway/attempt"])
        over = {team: gpus for team, gpus in _gpus(pods).items() if gpus > self.limits.get(team, gpus)}
        return [
            *(f"{team} holds {gpus} GPUs, over its limit of {self.limits[team]}" for team, gpus in over.items()),
            *(f"{job} has the attempts {sorted(alive)} alive" for job, alive in attempts.items() if len(alive) > 1),
        ]


def _alive(pods):
    """Starting and terminating pods count."""
    return {pod["metadata"]["uid"]: pod for pod in pods if pod["status"]["phase"] not in ("Succeeded", "Failed")}


def _gpus(pods):
    held = Counter()
    for pod in pods:
        limits = pod["spec"]["containers"][0]["resources"].get("limits", {})
        held[pod["metadata"]["labels"]["slipway/team"]] += int(limits.get("nvidia.com/gpu", 0))
    return held
