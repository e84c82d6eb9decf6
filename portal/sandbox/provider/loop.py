"""Runs the stand-ins in the background."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import httpx

from portal.sandbox.api import Object, name_of
from portal.sandbox.cluster import Cluster
from portal.sandbox.provider import autoscaler, machines, nodes
from portal.sandbox.provider.shapes import Shape

log = logging.getLogger(__name__)

POOL_LABELS = {"slipway/pool": "a100"}
FIXED_NODE = "onprem-1"


def tend_onprem(cluster: Cluster) -> None:
    present = {name_of(node): node for node in cluster.api.items(nodes.NODES)}
    nodes.reconcile(cluster, [nodes.WantedNode(FIXED_NODE, Shape(POOL_LABELS))], present)


def tend_cloud(cluster: Cluster, allocatable: Object) -> None:
    deployments = cluster.api.items(machines.DEPLOYMENTS)
    machines.reconcile(cluster, deployments)
    autoscaler.reconcile(cluster.api, deployments, allocatable)


@contextmanager
def repeating(tend: Callable[[], None]) -> Iterator[None]:
    """Every pass starts from what the cluster holds, so the next one makes up for a pass that failed."""
    stopping = threading.Event()

    def repeat() -> None:
        last_complaint = ""
        while not stopping.is_set():
            try:
                tend()
            except Exception as error:
                lost_a_race = isinstance(error, httpx.HTTPStatusError) and error.response.status_code in (404, 409)
                if not lost_a_race and repr(error) != last_complaint:
                    log.warning("The sandbox could not tend its nodes, and keeps trying: %r", error)
                    last_complaint = repr(error)
            stopping.wait(0.7)

    thread = threading.Thread(target=repeat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stopping.set()
        thread.join()
