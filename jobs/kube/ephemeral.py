"""Runs a further container in a pod that already runs."""

import time
from collections.abc import Callable

from jobs.kube.client import Api, Object
from jobs.kube.errors import ClusterError, MissingRight, Refused
from slipway.slowdown import stretched

_TIMEOUT = stretched(60)
_HOPELESS = ("ErrImagePull", "ImagePullBackOff", "InvalidImageName", "CreateContainerConfigError")


class ContainerFailed(ClusterError):
    pass


def run_once(api: Api, pod_path: str, render: Callable[[Object], Object]) -> None:
    """Adds the container that `render` makes for the pod's spec, unless it is there, and waits for it to succeed."""
    spec = api.get(pod_path)["spec"]
    container, others = render(spec), spec.get("ephemeralContainers", [])
    if all(other["name"] != container["name"] for other in others):
        try:
            api.patch(f"{pod_path}/ephemeralcontainers", {"spec": {"ephemeralContainers": [*others, container]}})
        except Refused as refusal:
            raise MissingRight.or_else(refusal, "patch", "pods/ephemeralcontainers") from None
    deadline = time.monotonic() + _TIMEOUT
    while True:
        statuses = api.get(pod_path)["status"].get("ephemeralContainerStatuses", ())
        state: Object = next((status["state"] for status in statuses if status["name"] == container["name"]), {})
        ended, waiting = state.get("terminated"), state.get("waiting", {})
        if ended and ended["exitCode"] == 0:
            return
        if ended or waiting.get("reason") in _HOPELESS or time.monotonic() > deadline:
            cause = (ended or waiting).get("message") or "It did not succeed in time."
            raise ContainerFailed(f"A container of {container['image']} failed: {cause.strip()}")
        time.sleep(0.2)
