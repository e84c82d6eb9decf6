"""What a Pod object says about its replica, or about the capacity that another owner's pod takes. Pure."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Any, Protocol

from jobs import workloads
from jobs.kube.nodes import Amounts, read_amounts
from slipway.states import ReplicaState

Object = Mapping[str, Any]

GATED = "SchedulingGated"  # by Slipway alone
HELD = "Held"  # by another owner's scheduling gate
UNSCHEDULABLE = "Unschedulable"
INIT_FAILED = "InitFailed"  # in the job's own image, or over its files
HELPER_FAILED = "HelperFailed"  # an init container of Slipway's or of the cluster's
HELPER_IMAGE = "HelperImagePull"
MISCONFIGURED = "CreateContainerConfigError"  # as when a policy forbids the image's user
INITIALIZED = "Initialized"  # its init containers are done, and it has yet to reach its start barrier
AT_BARRIER = "WaitingForGang"
IMAGE_REASONS = ("ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull")
DELETED = "Deleted"
BY_KUBELET = "TerminationByKubelet"  # under node pressure, or as a spot node shuts down
START_ERRORS = ("StartError", "ContainerCannotRun")
STORAGE_LIMIT = "StorageLimit"  # the kubelet evicted it for what it wrote itself

# Such an eviction has the same reason as one for a full node, and differs only in its words.
_PAST_STORAGE_LIMIT = re.compile(
    r"exceeded its local ephemeral storage limit|ephemeral local storage usage exceeds|Usage of EmptyDir volume"
)
_BARE_BACK_OFF = re.compile(r'Back-off pulling image "[^"]*"')
# Why a kubelet does not admit a pod, beside OutOfcpu and its like.
_REJECTIONS = (
    *("UnexpectedAdmissionError", "TopologyAffinityError", "SMTAlignmentError", "NodeAffinity", "TaintToleration"),
    *("Evicted", "NodeShutdown", "AppArmor", "SysctlForbidden", "VolumeAttachmentLimitExceeded", "InvalidNodeInfo"),
)


class HasStatus(Protocol):
    state: str
    reason: str
    exit_code: int | None
    started_at: datetime | None


@dataclass(frozen=True, slots=True)
class Status:
    state: ReplicaState
    reason: str = ""
    message: str = ""
    exit_code: int | None = None
    started_at: datetime | None = None
    finished_at: datetime | None = None


@dataclass(frozen=True, slots=True)
class ReplicaPod:
    uid: str
    name: str
    job_id: str
    attempt: int
    role: str
    index: int
    node: str
    alive: bool
    status: Status
    bound_at: datetime | None = None
    ended_at: datetime | None = None  # of its last container, if all of them tell
    marks_start: bool = False
    image_digest: str = ""
    namespace: str = ""
    has_barrier: bool = False


@dataclass(frozen=True, slots=True)
class ForeignPod:
    uid: str
    node: str  # empty where it takes no capacity
    requests: Amounts


def read_pod(pod: Object, installation: str) -> ReplicaPod | ForeignPod:
    metadata, node = pod["metadata"], pod["spec"].get("nodeName", "")
    labels, index = metadata.get("labels", {}), metadata.get("annotations", {}).get(workloads.INDEX_ANNOTATION, "")
    attempt = labels.get(workloads.ATTEMPT_LABEL, "")
    if labels.get(workloads.INSTALLATION_LABEL) != installation or not (index.isdecimal() and attempt.isdecimal()):
        return ForeignPod(metadata["uid"], node if is_alive(pod) else "", requests_of(pod))
    return ReplicaPod(
        uid=metadata["uid"],
        name=metadata["name"],
        job_id=labels.get(workloads.JOB_LABEL, ""),
        attempt=int(attempt),
        role=labels.get(workloads.ROLE_LABEL, ""),
        index=int(index),
        node=node,
        alive=is_alive(pod),
        status=_status(pod),
        bound_at=_bound_at(pod.get("status", {})),
        ended_at=_ended_at(pod.get("status", {})),
        marks_start=workloads.marks_start(pod["spec"]),
        image_digest=_image_digest(pod.get("status", {})),
        namespace=metadata.get("namespace", ""),
        has_barrier=bool(_barrier_of(pod)),
    )


def is_alive(pod: Object) -> bool:
    return pod.get("status", {}).get("phase") not in ("Succeeded", "Failed")


def hides_pull_error(status: Status) -> bool:
    """Older kubelets, such as 1.30's, say why a pull failed for a few seconds, and then only that they back off."""
    return bool(_BARE_BACK_OFF.fullmatch(status.message))


def is_past_storage_limit(eviction_message: str) -> bool:
    return bool(_PAST_STORAGE_LIMIT.search(eviction_message))


def is_unbound(replica: HasStatus) -> bool:
    """It has no pod yet, or its pod has no node."""
    return replica.state == ReplicaState.PLANNED or replica.reason in (GATED, HELD, UNSCHEDULABLE)


def was_rejected(replica: HasStatus) -> bool:
    """Its kubelet would not admit its pod."""
    is_rejection = replica.reason in _REJECTIONS or replica.reason.startswith("OutOf")
    return is_rejection and replica.state == ReplicaState.STOPPED and not replica.started_at


def has_vanished(replica: HasStatus) -> bool:
    """How containerd reports a container that it finds gone, as after a reboot. A program's own exit is an `Error`."""
    return (replica.exit_code, replica.reason) == (255, "Unknown")


def requests_of(pod: Object, kind: str = "requests") -> Amounts:
    """As kube-scheduler counts: containers and sidecars together, or the largest init step if that is more."""
    spec = pod["spec"]
    together, largest = Counter(read_amounts(spec.get("overhead", {}))), Counter[str]()
    for container in spec["containers"]:
        together.update(_amounts(container, kind))
    for container in spec.get("initContainers", ()):
        if container.get("restartPolicy") == "Always":
            together.update(_amounts(container, kind))
        else:
            largest |= Counter(_amounts(container, kind))
    return dict(together | largest) | _amounts(spec, kind)


def _amounts(holder: Object, kind: str) -> Amounts:
    return read_amounts(holder.get("resources", {}).get(kind, {}))


def _image_digest(status: Object) -> str:
    """Runtimes put a repository or a scheme before it."""
    ids = (c.get("imageID", "") for c in status.get("containerStatuses", ()) if c["name"] == workloads.CONTAINER)
    found = re.search(r"sha256:[0-9a-f]{64}$", next(ids, ""))
    return found[0] if found else ""


def _bound_at(status: Object) -> datetime | None:
    bound = [c for c in status.get("conditions", ()) if c["type"] == "PodScheduled" and c["status"] == "True"]
    return _time(bound[0].get("lastTransitionTime") if bound else status.get("startTime"))


def _ended_at(status: Object) -> datetime | None:
    init, main = ([c["state"] for c in status.get(f"{kind}Statuses", ())] for kind in ("initContainer", "container"))
    ends = [state["terminated"] for state in init + main if "terminated" in state]
    times = list(filter(None, (_time(end.get("finishedAt")) for end in ends)))
    # One that was still waiting when its pod was removed has no time, and that of an earlier step would be too early.
    has_ended = any(end["exitCode"] for end in ends) or (main and all("terminated" in state for state in main))
    if not has_ended or len(times) < len(ends) or any("running" in state for state in init + main):
        return None
    # The API server dates the binding, and the kubelet the rest. A node's clock may be behind.
    bound_at, accepted_at = _bound_at(status), _time(status.get("startTime"))
    return max(times) + max(bound_at - accepted_at if bound_at and accepted_at else timedelta(0), timedelta(0))


def _status(pod: Object) -> Status:
    own = _own_status(pod.get("status", {}))
    if is_past_storage_limit(message := _reason_and_message(pod.get("status", {}))[1]):
        return replace(own, state=ReplicaState.FAILED, reason=STORAGE_LIMIT, message=message)
    removal = _removal(pod, own)
    if not removal:
        return _hold(pod) or _at_barrier(pod, own) or own
    if removal.reason == BY_KUBELET:  # it stops the containers first, and says so afterwards
        removal = replace(removal, finished_at=own.finished_at or removal.finished_at)
    elif own.finished_at and removal.finished_at and own.finished_at < removal.finished_at:
        return own
    # A program that is told to stop may well exit 0, and has not succeeded.
    return replace(removal, exit_code=own.exit_code, started_at=own.started_at)


def _own_status(status: Object) -> Status:
    """The training container decides, not the pod's phase: an injected sidecar may outlive it."""
    main = [c for c in status.get("containerStatuses", ()) if c["name"] == workloads.CONTAINER]
    state = main[0]["state"] if main else {}
    if (end := state.get("terminated")) and end.get("reason") != "ContainerStatusUnknown":
        succeeded = end["exitCode"] == 0 and end.get("reason") != "OOMKilled"
        (reason, message), finished = _reason_and_message(end), _time(end.get("finishedAt"))
        return Status(
            ReplicaState.SUCCEEDED if succeeded else ReplicaState.FAILED,
            reason,
            # Otherwise it is the end of the log, in which no secret has been masked.
            message if reason in START_ERRORS else "",
            exit_code=end["exitCode"],
            started_at=_time(end.get("startedAt")) or finished,
            finished_at=finished,
        )
    if "running" in state:
        return Status(ReplicaState.RUNNING, started_at=_time(state["running"].get("startedAt")))
    steps = {step["name"]: step["state"] for step in status.get("initContainerStatuses", ())}
    for name, step in steps.items():
        is_jobs, end = name == workloads.WORKDIR_CONTAINER, step.get("terminated")
        if end and end["exitCode"] and end.get("reason") != "ContainerStatusUnknown" and status["phase"] == "Failed":
            # The job's files can clash with its image's, as a file does with a folder of the same name.
            is_over_image = name == workloads.FILES_CONTAINER and workloads.WORKDIR_CONTAINER in steps
            reason = INIT_FAILED if is_jobs or is_over_image else HELPER_FAILED
            message = _reason_and_message(end)[1] or f"The init container {name} exited with code {end['exitCode']}."
            return Status(ReplicaState.FAILED, reason, message, finished_at=_time(end.get("finishedAt")))
        if not is_jobs and step.get("waiting", {}).get("reason") in IMAGE_REASONS:
            return Status(ReplicaState.PENDING, HELPER_IMAGE, _reason_and_message(step["waiting"])[1])
    obstacles = [step["waiting"] for step in [*steps.values(), state] if "waiting" in step]
    obstacles += [c for c in status.get("conditions", ()) if c["type"] == "PodScheduled" and c["status"] == "False"]
    return Status(ReplicaState.PENDING, *_reason_and_message(obstacles[0] if obstacles else {}))


def _hold(pod: Object) -> Status | None:
    """Pinning a pod lifts all of its gates, so it has to wait until those of others have gone."""
    gates = [gate["name"] for gate in pod["spec"].get("schedulingGates", ()) if gate["name"] != workloads.GATE]
    message = f"Another controller of the cluster holds its pod back, with the scheduling gate {', '.join(gates)}."
    return Status(ReplicaState.PENDING, HELD, message) if gates else None


def _barrier_of(pod: Object) -> str:
    """The name of the ConfigMap that it waits for, if it has a start barrier."""
    labels = pod["metadata"]["labels"]
    name = workloads.barrier_name(labels.get(workloads.JOB_LABEL, ""), labels[workloads.ATTEMPT_LABEL])
    sources = [source for container in pod["spec"]["containers"] for source in container.get("envFrom", ())]
    return name if {"configMapRef": {"name": name}} in sources else ""


def _at_barrier(pod: Object, own: Status) -> Status | None:
    if own.state != ReplicaState.PENDING or not (name := _barrier_of(pod)):
        return None
    # A kubelet gives no code. Under load it may not even have learnt yet that the ConfigMap is missing.
    if own.reason == MISCONFIGURED and (name in own.message or "configmap cache" in own.message):
        return Status(ReplicaState.PENDING, AT_BARRIER)
    passed = {c["type"] for c in pod.get("status", {}).get("conditions", ()) if c["status"] == "True"}
    return (
        Status(ReplicaState.PENDING, INITIALIZED)
        if own.reason == "PodInitializing" and "Initialized" in passed
        else None
    )


def _removal(pod: Object, own: Status) -> Status | None:
    """Why and when the pod was taken away, if it was."""
    metadata, status = pod["metadata"], pod.get("status", {})
    for condition in status.get("conditions", ()):
        if condition["type"] == "DisruptionTarget" and condition["status"] == "True":
            return Status(
                ReplicaState.STOPPED,
                *_reason_and_message(condition),
                finished_at=_time(condition["lastTransitionTime"]),
            )
    if status.get("phase") == "Failed" and status.get("reason"):  # the kubelet evicted it, or would not admit it
        return Status(ReplicaState.STOPPED, *_reason_and_message(status))
    if deadline := _time(metadata.get("deletionTimestamp")):
        asked = deadline - timedelta(seconds=metadata.get("deletionGracePeriodSeconds", 0))
        return Status(ReplicaState.STOPPED, DELETED, finished_at=asked)
    if not is_alive(pod) and own.state == ReplicaState.PENDING:
        return Status(ReplicaState.STOPPED, "ContainerStatusUnknown")
    return None


def _reason_and_message(part: Object) -> tuple[str, str]:
    # A container writes its own termination message, and PostgreSQL stores no NUL.
    return part.get("reason", "")[:100], part.get("message", "").replace("\0", "").strip()


def _time(text: str | None) -> datetime | None:
    # A container that could not be started is dated at the epoch.
    return datetime.fromisoformat(text) if text and not text.startswith("1970") else None
