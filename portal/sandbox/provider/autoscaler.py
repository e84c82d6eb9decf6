"""A stand-in for cluster-autoscaler. It grows a MachineDeployment for pods that wait, and never shrinks one."""

from collections import Counter
from datetime import UTC, datetime

from kubernetes.utils import parse_quantity

from portal.sandbox.api import Api, Object, annotations_of, is_ready, name_of
from portal.sandbox.provider.machines import DEPLOYMENTS, GROUP, MACHINES, owned_by
from portal.sandbox.provider.nodes import NODES
from portal.sandbox.provider.shapes import Shape

MIN_SIZE = f"{GROUP}/cluster-api-autoscaler-node-group-min-size"
MAX_SIZE = f"{GROUP}/cluster-api-autoscaler-node-group-max-size"

Room = Counter[str]  # thousandths of each resource


def manages(deployment: Object) -> bool:
    return {MIN_SIZE, MAX_SIZE} <= set(annotations_of(deployment))


def reconcile(api: Api, managed: list[Object], allocatable: dict[str, str]) -> None:
    pods = [pod for pod in api.items("/api/v1/pods") if pod["status"]["phase"] in ("Pending", "Running")]
    waiting = [pod for pod in pods if _is_unschedulable(pod)]
    machines, nodes = api.items(MACHINES), {name_of(node): node for node in api.items(NODES)}
    for deployment in managed:
        shape, bounds, size = Shape.of(deployment), annotations_of(deployment), deployment["spec"].get("replicas", 0)
        whole = _room({**allocatable, shape.gpu_resource: str(shape.gpus)})
        own = [nodes[name] for name in map(name_of, owned_by(deployment, machines)) if name in nodes]
        rooms = [_free_room(node, whole, pods) for node in own] + [whole.copy() for _ in range(size - len(own))]
        before, most = len(rooms), int(bounds[MAX_SIZE])
        placed = pack([pod for pod in waiting if suits(pod, shape)], rooms, whole, most)
        if (wanted := max(len(rooms) if len(rooms) > before else size, int(bounds[MIN_SIZE]))) > size:
            metadata = {"resourceVersion": deployment["metadata"]["resourceVersion"]}
            api.patch(
                f"{DEPLOYMENTS}/{name_of(deployment)}/scale", {"metadata": metadata, "spec": {"replicas": wanted}}
            )
            for pod in placed:
                _tell(api, pod, f"pod triggered scale-up: [{{{name_of(deployment)} {size}->{wanted} (max: {most})}}]")
        waiting = [pod for pod in waiting if pod not in placed]


def pack(pods: list[Object], rooms: list[Room], whole: Room, most: int) -> list[Object]:
    """Put each pod in the first room that fits, adding whole nodes to `rooms` up to `most`. Returns the pods placed."""
    placed = []
    for pod in pods:
        needs = _requests(pod)
        if not any(needs <= room for room in rooms) and needs <= whole and len(rooms) < most:
            rooms.append(whole.copy())
        if (room := next((room for room in rooms if needs <= room), None)) is not None:
            room.subtract(needs)
            placed.append(pod)
    return placed


def suits(pod: Object, shape: Shape) -> bool:
    spec = pod["spec"]
    required = spec.get("affinity", {}).get("nodeAffinity", {}).get("requiredDuringSchedulingIgnoredDuringExecution")
    terms = required["nodeSelectorTerms"] if required else [{}]
    labels = {"kubernetes.io/os": "linux", **shape.labels}
    barriers = [taint for taint in shape.taints if taint["effect"] != "PreferNoSchedule"]
    return (
        spec.get("nodeSelector", {}).items() <= labels.items()
        and any(all(_holds(rule, labels) for rule in term.get("matchExpressions", [])) for term in terms)
        and all(any(_tolerates(each, taint) for each in spec.get("tolerations", [])) for taint in barriers)
    )


def _holds(rule: Object, labels: dict[str, str]) -> bool:
    present, listed = rule["key"] in labels, labels.get(rule["key"]) in rule.get("values", [])
    return {"In": listed, "NotIn": not listed, "Exists": present, "DoesNotExist": not present}.get(
        rule["operator"], False
    )


def _tolerates(toleration: Object, taint: Object) -> bool:
    names_it = all(toleration.get(part, taint[part]) == taint[part] for part in ("key", "effect"))
    return names_it and (toleration.get("operator") == "Exists" or toleration.get("value", "") == taint["value"])


def _is_unschedulable(pod: Object) -> bool:
    return any(condition.get("reason") == "Unschedulable" for condition in pod["status"].get("conditions", []))


def _room(quantities: dict[str, str]) -> Room:
    return Counter({resource: int(parse_quantity(amount) * 1000) for resource, amount in quantities.items()})


def _requests(pod: Object) -> Room:
    return sum((_room(each.get("resources", {}).get("requests", {})) for each in pod["spec"]["containers"]), Room())


def _free_room(node: Object, whole: Room, pods: list[Object]) -> Room:
    lost = not is_ready(node) and any(c["status"] == "Unknown" for c in node["status"].get("conditions", []))
    if lost or node["spec"].get("unschedulable"):
        return Room()
    return whole - sum((_requests(pod) for pod in pods if pod["spec"].get("nodeName") == name_of(node)), Room())


def _tell(api: Api, pod: Object, message: str) -> None:
    about = {key: pod["metadata"][key] for key in ("name", "namespace", "uid")}
    now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    event = {
        "metadata": {"generateName": f"{about['name']}."},
        "involvedObject": {"apiVersion": "v1", "kind": "Pod", **about},
        "type": "Normal",
        "reason": "TriggeredScaleUp",
        "message": message,
        "source": {"component": "sandbox-autoscaler"},
        "firstTimestamp": now,
        "lastTimestamp": now,
        "count": 1,
    }
    api.create(f"/api/v1/namespaces/{about['namespace']}/events", event)
