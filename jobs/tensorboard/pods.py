"""A TensorBoard's pod: starting it, reading its state, and removing it."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from enum import StrEnum

from django.conf import settings
from django.utils import timezone

from jobs import workloads
from jobs.clusters.connections import connect, helper_pods_in, namespace_name, team_namespace
from jobs.coordination.database import release_connection
from jobs.gateway.pods import Pod
from jobs.kube.client import Object
from jobs.kube.errors import ClusterError
from jobs.kube.helper_pods import HOPELESS
from jobs.models import Cluster, Job, TensorBoard, VolumeClaim
from jobs.storage.outputs import Unavailable
from jobs.workloads import tensorboard
from slipway.slowdown import stretched

LIFETIME = timedelta(hours=12)
_CREATE_TIMEOUT = stretched(timedelta(minutes=2))  # a row without a pod that is older was left by a process that died


class State(StrEnum):
    STARTING = "starting"
    READY = "ready"
    FAILED = "failed"
    ENDED = "ended"


@dataclass(frozen=True)
class Status:
    state: State
    message: str


_STARTING = Status(State.STARTING, "TensorBoard is starting.")
_ENDED = Status(State.ENDED, "This TensorBoard has ended, as each does when it is no longer used.")


def start(board: TensorBoard, jobs: Sequence[Job]) -> None:
    """On the first cluster that admits the pod. Raises Unavailable."""
    failures = []
    pool = jobs[0].attempts.exclude(running_at=None).values_list("pool", flat=True).last()
    for cluster, claims in _places(board, jobs):
        runs = [tensorboard.Run(job.pk, job.name, claims[job.output_volume_id]) for job in jobs]
        container, volumes = tensorboard.container_and_volumes(
            runs, settings.SLIPWAY_TENSORBOARD_IMAGE, settings.SLIPWAY_TENSORBOARD_IDLE_TIMEOUT
        )
        spec = {"volumes": volumes, "activeDeadlineSeconds": int(LIFETIME.total_seconds())}
        pods = helper_pods_in(cluster, team_namespace(cluster, board.team.slug), pool)
        release_connection()
        try:
            pods.namespace.prepare(pods.api)
            pod = pods.create(f"tensorboard-{board.pk}", container, spec, tensorboard.SIZES)
        except ClusterError as error:
            failures.append(f"TensorBoard cannot start on {cluster}: {error}")
            continue
        board.cluster, board.pod_name = cluster, pod["metadata"]["name"]
        if not TensorBoard.objects.filter(pk=board.pk).update(cluster=cluster, pod_name=board.pod_name):
            remove(board)  # the cap took its row meanwhile
        return
    raise Unavailable(" ".join(failures) or "No cluster that answers reaches the outputs of all these jobs.")


def pod_of(board: TensorBoard) -> Pod | None:
    return Pod(connect(board.cluster), namespace_name(board.team.slug), board.pod_name) if board.cluster else None


def remove(board: TensorBoard) -> None:
    """If its cluster does not answer, the pod still ends by itself."""
    if board.cluster and board.cluster.is_reachable() and (pod := pod_of(board)):
        release_connection()
        with suppress(ClusterError):
            pod.api.delete(pod.path)


def status(board: TensorBoard) -> Status:
    if not (pod := pod_of(board)):
        return _STARTING if timezone.now() - board.opened_at < _CREATE_TIMEOUT else _ENDED
    if board.cluster and board.cluster.is_reachable():
        release_connection()
        with suppress(ClusterError):
            return read_status(pod.api.find(pod.path))
    return Status(State.FAILED, f"Its cluster, {board.cluster}, does not answer.")


def read_status(pod: Object | None) -> Status:
    if not pod or "deletionTimestamp" in pod["metadata"]:
        return _ENDED
    of_pod = pod["status"]
    main: Object = next((c for c in of_pod.get("containerStatuses", ()) if c["name"] == workloads.CONTAINER), {})
    waiting, ended = (main.get("state", {}).get(key, {}) for key in ("waiting", "terminated"))
    if ended.get("exitCode") == 0 or of_pod.get("reason") == "DeadlineExceeded":
        return _ENDED
    if ended.get("reason") == "OOMKilled":
        return Status(State.FAILED, "TensorBoard ran out of memory. Open it on fewer jobs.")
    if ended or of_pod["phase"] == "Failed" or waiting.get("reason") in HOPELESS:
        cause = ended.get("message") or waiting.get("message") or of_pod.get("message", "")
        return Status(State.FAILED, f"TensorBoard has failed. {cause.strip()[-500:]}".strip())
    if main.get("ready"):
        return Status(State.READY, "TensorBoard is ready.")
    unscheduled = (c for c in of_pod.get("conditions", ()) if c.get("reason") == "Unschedulable")
    if obstacle := next(unscheduled, None):
        return Status(State.STARTING, f"TensorBoard waits for a node. {obstacle.get('message', '')}".strip())
    return _STARTING


def _places(board: TensorBoard, jobs: Sequence[Job]) -> list[tuple[Cluster, dict[int | None, str]]]:
    """The clusters that reach every job's volume, with the claim for each. First those that have a node running."""
    volumes = {job.output_volume_id for job in jobs}
    claims: dict[Cluster, dict[int | None, str]] = {}
    for claim in VolumeClaim.objects.filter(team=board.team, volume__in=volumes).select_related("cluster"):
        claims.setdefault(claim.cluster, {})[claim.volume_id] = claim.claim_name
    places = [place for place in claims.items() if place[1].keys() == volumes and place[0].is_reachable()]
    return sorted(places, key=lambda place: (not place[0].pools.filter(nodes__ready=True).exists(), place[0].pk))
