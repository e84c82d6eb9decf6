"""What a team needs on a cluster before its first job."""

from collections.abc import Mapping

from jobs.workloads import names
from jobs.workloads.names import Manifest


def team_objects(
    namespace: str, team: str, installation: str, identity: Mapping[str, str], privileged: bool = False
) -> list[Manifest]:
    """`identity` is the workload-identity annotations of the team's ServiceAccount."""
    labels = {names.TEAM_LABEL: team, names.INSTALLATION_LABEL: installation}
    security = {"pod-security.kubernetes.io/enforce": "privileged" if privileged else "baseline"}

    def metadata(name: str) -> Manifest:
        return {"name": name, "namespace": namespace, "labels": dict(labels)}

    return [
        {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace, "labels": labels | security}},
        {
            "apiVersion": "v1",
            "kind": "ServiceAccount",
            "metadata": metadata(names.SERVICE_ACCOUNT) | {"annotations": dict(identity)},
            "automountServiceAccountToken": False,
        },
        {
            "apiVersion": "networking.k8s.io/v1",
            "kind": "NetworkPolicy",
            "metadata": metadata("slipway-team-only"),
            "spec": {"podSelector": {}, "policyTypes": ["Ingress"], "ingress": [{"from": [{"podSelector": {}}]}]},
        },
    ]
