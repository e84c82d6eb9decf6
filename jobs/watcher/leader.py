"""The thread that holds one cluster's lease. It writes, in order, what a node watch, a pod watch and a probe report."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from queue import Empty, SimpleQueue
from threading import Event, Thread
from typing import Any

from django.db import Error, connection
from django.utils import timezone

from jobs.accounting import periods
from jobs.clusters.connections import connect
from jobs.coordination import wakeups
from jobs.kube.client import Api
from jobs.kube.errors import ClusterError
from jobs.kube.nodes import read_node
from jobs.kube.pods import AT_BARRIER, INITIALIZED, ForeignPod, ReplicaPod, read_pod
from jobs.kube.probes import server_version
from jobs.kube.watch import NODES, PODS, Changed, Health, Listed, watch
from jobs.models import Cluster, Job
from jobs.reconciler.barrier import SMALL_GANG
from jobs.watcher import replicas
from jobs.watcher.barrier_events import Arrived, BarrierEvents
from jobs.watcher.follower import Follower
from jobs.watcher.inventory import Inventory
from jobs.watcher.lease import Lease, LeaseLost
from slipway.slowdown import stretched
from slipway.states import ReplicaState

log = logging.getLogger(__name__)

HEARTBEAT_SECONDS = stretched(2)
_BATCH = 500
_LINGER_SECONDS = 0.5


class Leader(Thread):
    def __init__(self, cluster: Cluster, installation: str, lease: Lease) -> None:
        super().__init__(name=f"leader-{cluster}", daemon=True)
        self.cluster, self._installation, self._lease = cluster, installation, lease
        self._resigned = Event()
        self._updates: SimpleQueue[tuple[str, Any]] = SimpleQueue()
        self._errors = dict.fromkeys(("probe", "nodes", "pods"), "Connecting.")
        self._inventory = Inventory(cluster.pk)
        self._was_reachable = cluster.is_reachable()
        self._next_period = 0.0

    def resign(self) -> None:
        self._resigned.set()
        self._updates.put(("probe", Health("Connecting.")))

    def run(self) -> None:
        try:
            api = connect(self.cluster)
            with Follower(api) as follower:
                self._lead(api, follower)
        except (LeaseLost, Error) as error:
            log.warning("No longer leading %s: %r", self.cluster, error)
        finally:
            # The next leader lists everything anew, so nothing unwritten is lost.
            self._resigned.set()
            connection.close()
            with suppress(Error):
                self._lease.give_up()
            connection.close()

    def _lead(self, api: Api, follower: Follower) -> None:
        pod_reader = partial(read_pod, installation=self._installation)
        self._listen("probe", partial(self._probe, api))
        self._listen("nodes", partial(watch, api, NODES, read_node, self._resigned))
        self._listen("pods", partial(watch, api, PODS, pod_reader, self._resigned))
        barrier_events = BarrierEvents(api, lambda arrived: self._updates.put(("events", arrived)))
        next_heartbeat = 0.0
        while not self._resigned.is_set():
            errors = dict(self._errors)
            follower.follow(self._write(self._next_batch(), barrier_events))
            if time.monotonic() >= next_heartbeat or errors != self._errors:
                self._heartbeat()
                if not self._errors["probe"]:  # a cluster that is down is not asked for every log again and again
                    follower.follow(replicas.with_open_logs(self.cluster.pk))
                next_heartbeat = time.monotonic() + HEARTBEAT_SECONDS

    def _listen(self, source: str, listen: Callable[[], Iterator[Any]]) -> None:
        def relay() -> None:
            try:
                for update in listen():
                    self._updates.put((source, update))
            finally:
                self.resign()

        Thread(target=relay, name=f"{source}-{self.cluster}", daemon=True).start()

    def _probe(self, api: Api) -> Iterator[Health]:
        """A quiet watch looks like a dead one for a while; this tells them apart sooner."""
        while not self._resigned.is_set():
            try:
                self.cluster.version = server_version(api)[:60]
                yield Health()
            except ClusterError as error:
                yield Health(str(error))
            self._resigned.wait(HEARTBEAT_SECONDS)

    def _next_batch(self) -> list[tuple[str, Any]]:
        """An update that nothing hinges on waits a moment for more, so that a burst is written in bulk."""
        batch = []
        with suppress(Empty):
            batch.append(self._updates.get(timeout=HEARTBEAT_SECONDS))
            deadline = time.monotonic() + _LINGER_SECONDS
            while len(batch) < _BATCH:
                deadline = deadline if _can_wait(batch[-1][1]) else 0
                batch.append(self._updates.get(timeout=max(deadline - time.monotonic(), 0)))
        return batch

    def _write(self, batch: list[tuple[str, Any]], barrier_events: BarrierEvents) -> list[int]:
        """Returns the replicas that have started."""
        seen: list[Changed[ReplicaPod]] = []
        for source, update in batch:
            if isinstance(update, Health):
                self._errors[source] = update.error
            elif isinstance(update, Arrived):
                seen.extend(barrier_events.arrive(update))
            elif source == "nodes":
                self._inventory.update_nodes(update)
            else:
                self._inventory.update_pods(update)
                if isinstance(update, Listed):
                    replicas.record(self._lease, seen)
                    barrier_events.forget()
                    seen = replicas.compare(self._lease, [pod for pod in update.items if isinstance(pod, ReplicaPod)])
                elif isinstance(update.item, ReplicaPod):
                    seen.append(barrier_events.see(update))
        self._inventory.store(self._lease)
        return replicas.record(self._lease, seen)

    def _heartbeat(self) -> None:
        self._inventory.read_pools()
        self._inventory.store(self._lease)
        error = next(filter(None, self._errors.values()), "")
        if not error:
            self.cluster.seen_at = timezone.now()
        self._lease.renew(error=error, seen_at=self.cluster.seen_at, version=self.cluster.version)
        if not error and time.monotonic() >= self._next_period:
            self._next_period = time.monotonic() + periods.INTERVAL.total_seconds()
            with self._lease.writing():
                periods.record(self.cluster.pk, timezone.now())
        if self._was_reachable != self.cluster.is_reachable():
            self._was_reachable = not self._was_reachable
            log.warning("%s %s", self.cluster, "is reachable." if self._was_reachable else f"is not reachable. {error}")
            wakeups.schedule()
            wakeups.sweep(self.cluster.pk)  # what was given up meanwhile may still hold its GPUs
            here = Job.objects.filter(attempts__pool__cluster=self.cluster, attempts__ended_at=None)
            wakeups.announce(here.only("team_id"))


def _can_wait(update: object) -> bool:
    if not isinstance(update, Changed):
        return False
    if not isinstance(pod := update.item, ReplicaPod):
        return isinstance(pod, ForeignPod)
    if pod.index >= SMALL_GANG:  # each write reads all of its gang's rows
        return True
    if pod.status.reason in (INITIALIZED, AT_BARRIER):  # its gang may be waiting for it
        return False
    if pod.has_barrier and pod.status.reason == "ContainerCreating":  # from now on, an event may say so
        return False
    return not update.deleted and pod.status.state == ReplicaState.PENDING and not replicas.is_blocked(pod.status)
