"""What Kubernetes' events say about a pod that does not run yet."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from datetime import datetime

from jobs import workloads
from jobs.kube.client import Api, Object, collection
from jobs.kube.watch import parse_line
from slipway.slowdown import stretched

NO_SCALE_UP = "NotTriggerScaleUp"  # from cluster-autoscaler
_NODE_PROMISED = ("TriggeredScaleUp", "Nominated")  # from cluster-autoscaler, and from Karpenter
_PROGRESS = (NO_SCALE_UP, *_NODE_PROMISED, "Pulling")


def most_relevant(events: Sequence[Object]) -> Object | None:
    """The latest warning or sign of progress, of events that are sorted oldest first."""
    notable = [event for event in events if event["reason"] in _PROGRESS or event["type"] == "Warning"]
    return next((event for event in reversed(notable) if not _is_schedulers(event)), None)


def promise_a_node(events: Sequence[Object]) -> bool:
    return any(event["reason"] in _NODE_PROMISED for event in events)


def first_seen(event: Object) -> datetime:
    return datetime.fromisoformat(event.get("firstTimestamp") or event["metadata"]["creationTimestamp"])


def pods_at_barrier(api: Api, namespace: str, seconds: int) -> Iterator[str]:
    """The UIDs of the pods whose kubelets have missed their start barrier's ConfigMap, or do within that time."""
    query = {"watch": "true", "fieldSelector": "reason=Failed,involvedObject.kind=Pod", "timeoutSeconds": seconds}
    with closing(api.lines(collection("v1", "Event", namespace), seconds + stretched(seconds / 3), **query)) as lines:
        for kind, event in map(parse_line, lines):
            about = event["involvedObject"]
            job_id, _, rest = about.get("name", "").partition("-")
            barrier = workloads.barrier_name(job_id, rest.partition("-")[0])
            if kind != "DELETED" and barrier in event.get("message", ""):
                yield about.get("uid", "")


def _is_schedulers(event: Object) -> bool:
    """A scheduler repeats itself for as long as a scaler works. Karpenter explains itself under the same reason."""
    component = event.get("reportingComponent") or event.get("source", {}).get("component") or "scheduler"
    return bool(event["reason"] == "FailedScheduling" and "scheduler" in component)
