"""Short-lived pods that do one thing for Slipway itself, such as reading a volume."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import product

from jobs import workloads
from jobs.kube import bridge
from jobs.kube.client import Api, Object, collection
from jobs.kube.errors import ClusterError, Refused, tolerating
from jobs.kube.exec import run_command
from jobs.kube.lost_nodes import is_dead
from jobs.kube.namespaces import Namespace
from jobs.kube.pods import is_alive
from jobs.kube.resource_quotas import shortfall
from jobs.kube.single_pods import make_by_job
from slipway.slowdown import stretched

LABEL = "slipway/errand"  # stored on clusters, so it keeps its name
KEEP_UNTIL = "slipway/keep-until"  # an annotation, for a pod whose result is read after it has ended
_START_TIMEOUT = stretched(60)
_SPARE_PODS = 10
_BULK_BYTES = 2**19
_POLICY_STATUSES = (400, 403, 422)  # a webhook, a built-in policy, and an admission policy or a LimitRange
HOPELESS = ("ImagePullBackOff", "InvalidImageName", "CreateContainerConfigError")


class NotStarted(ClusterError):
    pass


@dataclass(frozen=True)
class HelperPod:
    api: Api
    path: str

    def run(self, *command: str) -> Iterator[bytes]:
        """Yields the command's output as it comes, and raises at the end if it failed."""
        # By name, since a cluster may inject sidecars.
        return bridge.iterate(run_command(self.api.transport, self.path, workloads.CONTAINER, command))

    def run_in_bulk(self, *command: str) -> Iterator[bytes]:
        """As `run`, for much output that nobody reads as it comes."""
        output = run_command(self.api.transport, self.path, workloads.CONTAINER, command)
        return bridge.iterate(bridge.joined(output, _BULK_BYTES))


@dataclass(frozen=True)
class HelperPods:
    """Starts helper pods in one namespace."""

    api: Api
    namespace: Namespace
    cluster: workloads.Target
    pools: Sequence[workloads.Target]

    def create(
        self, name: str, container: Object, spec: Object, sizes: Sequence[Object] = (), labels: Object | None = None
    ) -> Object:
        """Returns the pod, whose name may be another. `sizes` are the resources to try, best first."""
        namespace = self.namespace
        own = {workloads.TEAM_LABEL: namespace.team, workloads.INSTALLATION_LABEL: namespace.installation}
        metadata = {"name": name, "namespace": namespace.name, "labels": {LABEL: name, **own, **(labels or {})}}
        forms = workloads.helper_pod_forms(metadata, container, spec, self.cluster, self.pools, sizes)
        return _create_first_admitted(self.api, forms)

    @contextmanager
    def running(
        self, name: str, command: Sequence[str], *, lifetime: int, mounts: Sequence[Object] = (), **spec: object
    ) -> Iterator[HelperPod]:
        container = {"image": self.namespace.helper_image, "command": list(command), "volumeMounts": list(mounts)}
        pod = HelperPod(self.api, _path(self.create(name, container, spec | {"activeDeadlineSeconds": lifetime})))
        try:
            _await_running(self.api, pod.path, self.namespace.helper_image)
            yield pod
        finally:
            _delete(pod)

    def await_running(self, pod: HelperPod) -> None:
        """Removes a pod that does not start."""
        try:
            _await_running(self.api, pod.path, self.namespace.helper_image)
        except NotStarted:
            _delete(pod)
            raise


def existing(api: Api, namespace: str, name: str) -> HelperPod:
    """A replica's pod, to run commands in as in a helper pod."""
    return HelperPod(api, f"{collection('v1', 'Pod', namespace)}/{name}")


def has_room(api: Api, namespace: str) -> bool:
    """Whether the namespace's ResourceQuotas have so many pods to spare that nobody would miss one."""
    quotas = api.items(collection("v1", "ResourceQuota", namespace))
    return not shortfall(quotas, dict.fromkeys(("pods", "count/pods"), _SPARE_PODS))


def container_state(pod: Object) -> Object:
    """Of Slipway's container alone. One that a policy has added may never start, or never end."""
    statuses = pod.get("status", {}).get("containerStatuses", ())
    return next((each["state"] for each in statuses if each["name"] == workloads.CONTAINER), {})


def has_ended(pod: Object) -> bool:
    return not is_alive(pod) or "terminated" in container_state(pod)


def remove_dead(api: Api, installation: str, node_loss_limit: timedelta) -> None:
    selector = f"{LABEL},{workloads.INSTALLATION_LABEL}={installation}"
    for body in api.items(collection("v1", "Pod"), labelSelector=selector):
        if not _is_kept(body) and (has_ended(body) or is_dead(api, body, node_loss_limit)):
            with tolerating(403):
                api.delete(_path(body), gracePeriodSeconds=0)


def _delete(pod: HelperPod) -> None:
    # Garbage collection takes it once its deadline has ended it, or its node is lost.
    with suppress(ClusterError):
        pod.api.delete(pod.path)


def _is_kept(pod: Object) -> bool:
    until = pod["metadata"].get("annotations", {}).get(KEEP_UNTIL)
    return bool(until) and datetime.now(UTC) < datetime.fromisoformat(until)


def _path(pod: Object) -> str:
    return f"{collection('v1', 'Pod', pod['metadata']['namespace'])}/{pod['metadata']['name']}"


def _create_first_admitted(api: Api, forms: Sequence[Object]) -> Object:
    refusals = []
    ways: list[Callable[[Api, Object], Object]] = [Api.create, make_by_job]
    for create, form in product(ways, forms):
        try:
            return create(api, form)
        except Refused as refusal:
            if refusal.status not in _POLICY_STATUSES:
                raise
            refusals.append(refusal)
    raise refusals[0]


def _await_running(api: Api, path: str, image: str) -> None:
    deadline = time.monotonic() + _START_TIMEOUT
    while True:
        pod = api.get(path)
        status, state = pod["status"], container_state(pod)
        if "running" in state:
            return
        waiting = state.get("waiting", {})
        hopeless = status["phase"] == "Failed" or "terminated" in state or waiting.get("reason") in HOPELESS
        if hopeless or time.monotonic() > deadline:
            obstacles = [part["message"] for part in [waiting, *status.get("conditions", ())] if part.get("message")]
            raise NotStarted(f"A pod of {image} did not start. {' '.join(obstacles[:1])}")
        time.sleep(0.1)
