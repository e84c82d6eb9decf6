"""Learns from events which pods have reached their start barrier.

A kubelet sends the event at once, and the pod's status only at its next sync, up to a second later. That sync can then
start the container already. This only saves time: without the events, the status says the same.
"""

import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from threading import Thread

from jobs.kube import events
from jobs.kube.client import Api
from jobs.kube.errors import ClusterError
from jobs.kube.pods import AT_BARRIER, INITIALIZED, ReplicaPod, Status
from jobs.kube.watch import Changed
from jobs.reconciler.barrier import SMALL_GANG
from slipway.states import ReplicaState

_WATCH_SECONDS = 30
_ON_ITS_WAY = ("", "ContainerCreating", "PodInitializing", INITIALIZED)


@dataclass(frozen=True)
class Arrived:
    pod_uid: str


class BarrierEvents:
    """For one thread. `tell` is called from others, and what it is given has to come back to `arrive`."""

    def __init__(self, api: Api, tell: Callable[[Arrived], None]) -> None:
        self._api, self._tell = api, tell
        self._expected: dict[str, ReplicaPod] = {}  # by UID
        self._arrived: set[str] = set()
        self._watched_until: dict[str, float] = {}  # by namespace

    def see(self, change: Changed[ReplicaPod]) -> Changed[ReplicaPod]:
        """Returns the change, corrected if its status is older than an event."""
        pod = change.item
        is_on_its_way = pod.status.state == ReplicaState.PENDING and pod.status.reason in _ON_ITS_WAY
        if change.deleted or not (pod.has_barrier and is_on_its_way and pod.index < SMALL_GANG):
            self._expected.pop(pod.uid, None)
            self._arrived.discard(pod.uid)
            return change
        self._expected[pod.uid] = pod
        if time.monotonic() >= self._watched_until.get(pod.namespace, 0):
            self._watched_until[pod.namespace] = time.monotonic() + _WATCH_SECONDS
            Thread(target=self._watch, args=[pod.namespace], name=f"events-{pod.namespace}", daemon=True).start()
        return _at_barrier(pod) if pod.uid in self._arrived and pod.node else change

    def arrive(self, arrived: Arrived) -> Iterator[Changed[ReplicaPod]]:
        if pod := self._expected.get(arrived.pod_uid):
            self._arrived.add(pod.uid)
            if pod.node:
                yield _at_barrier(pod)

    def forget(self) -> None:
        """After a list, which says nothing of the pods that have gone."""
        self._expected.clear()
        self._arrived.clear()

    def _watch(self, namespace: str) -> None:
        with suppress(ClusterError):  # an older access manifest does not allow it
            for pod_uid in events.pods_at_barrier(self._api, namespace, _WATCH_SECONDS):
                self._tell(Arrived(pod_uid))


def _at_barrier(pod: ReplicaPod) -> Changed[ReplicaPod]:
    return Changed(replace(pod, status=Status(ReplicaState.PENDING, AT_BARRIER)), deleted=False)
