"""A team's namespace on a cluster, made when it is first needed."""

import time
from dataclasses import dataclass

from jobs import workloads
from jobs.kube.client import Api, Object
from jobs.kube.errors import Refused, tolerating
from slipway.slowdown import stretched

OWN_NAMESPACE = "slipway-system"  # where deploy/access.yaml puts Slipway's ServiceAccount
_REAPPLY_SECONDS = 300
_LEVEL = "pod-security.kubernetes.io/enforce"
_prepared: dict[tuple[int, str], tuple[list[Object], float]] = {}


@dataclass(frozen=True)
class Namespace:
    cluster_id: int
    name: str
    team: str
    installation: str
    identity: dict[str, str]
    privileged: bool
    helper_image: str

    def prepare(self, api: Api, *, again: bool = False) -> bool:
        """Applies the namespace and its contents, unless this process did so lately. Returns whether it did now."""
        wanted = workloads.team_objects(self.name, self.team, self.installation, self.identity, self.privileged)
        known, at = _prepared.get((self.cluster_id, self.team), ([], 0))
        if not again and known == wanted and time.monotonic() - at < _REAPPLY_SECONDS:
            return False
        namespace, *contents = wanted
        api.apply(_keeping_restricted(api, namespace))
        with tolerating(409):
            api.create(self._role_binding())
        for body in contents:
            _apply_once_permitted(api, body)
        _prepared[self.cluster_id, self.team] = wanted, time.monotonic()
        return True

    def _role_binding(self) -> Object:
        return {
            "apiVersion": "rbac.authorization.k8s.io/v1",
            "kind": "RoleBinding",
            "metadata": {"name": "slipway-team", "namespace": self.name},
            "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "slipway-team"},
            "subjects": [{"kind": "ServiceAccount", "name": "slipway", "namespace": OWN_NAMESPACE}],
        }


def _keeping_restricted(api: Api, namespace: Object) -> Object:
    """Slipway does not undo the stricter level that an admin has given a namespace."""
    metadata = namespace["metadata"]
    with tolerating(403, 404):  # an empty patch shows the namespace, which Slipway has no right to read
        labels = api.patch(f"/api/v1/namespaces/{metadata['name']}", {}, dry_run=True)["metadata"].get("labels", {})
        if labels.get(_LEVEL) == "restricted":
            return namespace | {"metadata": metadata | {"labels": metadata["labels"] | {_LEVEL: "restricted"}}}
    return namespace


def _apply_once_permitted(api: Api, body: Object) -> None:
    """A new role binding takes a moment to reach the API server's authorizer."""
    deadline = time.monotonic() + stretched(3)
    while True:
        try:
            api.apply(body)
            return
        except Refused as refusal:
            if refusal.status != 403 or time.monotonic() > deadline:
                raise
            time.sleep(0.05)
