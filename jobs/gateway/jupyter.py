"""Where a session's JupyterLab stands, and the token that opens it."""

from dataclasses import dataclass
from enum import StrEnum
from urllib.parse import urlencode

from jobs.clusters.connections import connect, namespace_name
from jobs.coordination.database import release_connection
from jobs.gateway import gate
from jobs.kube import helper_pods
from jobs.kube.errors import ClusterError
from jobs.models import Job
from jobs.workloads.session import JUPYTER_PORT, jupyter_state_command
from slipway.spec import parse_spec
from slipway.states import State as JobState


class State(StrEnum):
    STARTING = "starting"
    READY = "ready"
    MISSING = "missing"
    FAILED = "failed"


_MESSAGES: dict[str, str] = {
    State.STARTING: "JupyterLab is starting.",
    State.MISSING: "The session's image has no JupyterLab. It starts as soon as you run this in the session: "
    "pip install jupyterlab",
    State.FAILED: "JupyterLab has failed. The session's log says why.",
}
_MOST_BYTES = 200  # the pod's answer is not trusted


@dataclass(frozen=True)
class Jupyter:
    state: State
    message: str
    path: str | None = None  # with the token
    port: int = JUPYTER_PORT


def find(visitor: gate.Visitor, job: Job) -> Jupyter:
    """Raises what the gate does."""
    gate.authorize(visitor, job)
    if not ((session := parse_spec(job.spec).session) and session.jupyter):
        raise gate.NotRunning("This job is not a session with JupyterLab. Start one with: slipway shell --jupyter")
    if job.state in (JobState.QUEUED, JobState.SCALING, JobState.STARTING):
        return Jupyter(State.STARTING, f"The session is {job.state}. {job.reason_message}")
    replica = gate.find_replica(job)
    pod = helper_pods.existing(connect(replica.attempt.pool.cluster), namespace_name(job.team.slug), replica.pod_name)
    release_connection()
    try:
        answer = next(pod.run(*jupyter_state_command()), b"")[:_MOST_BYTES]
    except ClusterError:
        return Jupyter(State.FAILED, "The session's pod does not answer just now.")
    state, _, token = answer.decode(errors="replace").strip().partition(" ")
    if state == State.READY:
        return Jupyter(State.READY, "JupyterLab is ready.", f"/lab?{urlencode({'token': token})}")
    return Jupyter(State(state), _MESSAGES[state]) if state in _MESSAGES else Jupyter(State.FAILED, _MESSAGES["failed"])
