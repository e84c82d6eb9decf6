"""An attempt's objects."""

from jobs.workloads import containers, names, payload, stack_hook
from jobs.workloads.launch import Launch
from jobs.workloads.names import Manifest
from jobs.workloads.storage import storage_of

# Losing one replica loses the gang, so neither autoscaler may move one to save a node.
_STAY = {"cluster-autoscaler.kubernetes.io/safe-to-evict": "false", "karpenter.sh/do-not-disrupt": "true"}
_GKE_ACCELERATOR = "cloud.google.com/gke-accelerator"  # and its -count
_DEFAULT_CONTAINER = {"kubectl.kubernetes.io/default-container": names.CONTAINER}  # a policy may add others


def render(launch: Launch) -> list[Manifest]:
    """The Jobs are suspended, so nothing runs until they are resumed."""
    jobs = [_job(launch, role) for role in launch.roles]
    services = [service(launch)] if launch.has_service else []
    return [*payload.config_maps(launch), *payload.secrets(launch), *services, *jobs]


def service(launch: Launch) -> Manifest:
    # A replica has its name from when it has an address, so that early peers find it as soon as they can.
    spec = {"clusterIP": "None", "publishNotReadyAddresses": True, "selector": launch.labels}
    return launch.manifest("v1", "Service", launch.name, spec=spec)


def _job(launch: Launch, role: str) -> Manifest:
    count = len(launch.replicas_of(role))
    labels = launch.labels | {names.ROLE_LABEL: role}
    network = launch.target.network_for(launch.replicas_of(role)[0].gpus)
    annotations = {**_STAY, **_DEFAULT_CONTAINER, **launch.target.pod_annotations, **network.annotations}
    metadata = {
        "labels": {**launch.target.pod_labels, **labels},
        "annotations": annotations | stack_hook.annotations(),
    }
    spec = {
        "suspend": True,
        "completionMode": "Indexed",
        "completions": count,
        "parallelism": count,
        # Nothing is replaced, and a failure leaves the siblings and their logs until Slipway stops them.
        "backoffLimitPerIndex": 0,
        "template": {"metadata": metadata, "spec": _pod(launch, role)},
    }
    if launch.deadline:
        spec["activeDeadlineSeconds"] = int(launch.deadline.total_seconds())
    job = launch.manifest("batch/v1", "Job", f"{launch.name}-{role}", spec=spec)
    job["metadata"]["labels"] = dict(labels)
    return job


def _pod(launch: Launch, role: str) -> Manifest:
    storage = storage_of(launch, role, containers.image_of(launch, role))
    container = containers.training_container(launch, role, storage)
    pull_secret = payload.pull_secret_name(launch)
    optional = {
        "initContainers": containers.init_containers(launch, role, storage),
        "hostAliases": None if launch.has_service else _alias(launch, role),
        "imagePullSecrets": [{"name": pull_secret}] if pull_secret else None,
        # As process 1, a program with no handler would ignore SIGTERM, and hold its GPUs through the grace period.
        "shareProcessNamespace": not containers.is_wrapped(container),
        **_placement(launch, role),
    }
    return {
        "restartPolicy": "Never",
        "subdomain": launch.name,
        "serviceAccountName": names.SERVICE_ACCOUNT,
        **launch.target.pod_fields(launch.replicas_of(role)[0].gpus),
        "terminationGracePeriodSeconds": int(launch.stop_grace.total_seconds()),
        **{key: value for key, value in optional.items() if value},
        "containers": [container],
        "volumes": [{"name": name, **volume} for name, volume in storage.volumes.items()],
    }


def _alias(launch: Launch, role: str) -> list[Manifest]:
    """The name that a Service would give it, for programs that put their own name together."""
    return [{"ip": "127.0.0.1", "hostnames": [f"{host}.{launch.name}" for host in launch.hosts(role)]}]


def _placement(launch: Launch, role: str) -> Manifest:
    """How a pod is pinned to the node that the planner chose.

    A role on one node gets a selector for that hostname. A role on several gets a scheduling gate, and the reconciler
    then gives each pod its own selector. An empty hostname means that no node is planned, as when an autoscaler has yet
    to add it: the pod may then go to any node of its pool that is not avoided.
    """
    selector = {**launch.target.node_selector} | ({names.ZONE_LABEL: launch.zone} if launch.zone else {})
    hostnames = {replica.hostname for replica in launch.replicas_of(role)}
    if launch.target.autopilot:
        hostnames = {""}
        if not launch.replicas_of(role)[0].gpus:
            selector = {key: value for key, value in selector.items() if not key.startswith(_GKE_ACCELERATOR)}
    placement: Manifest = {"nodeSelector": selector}
    if len(hostnames) > 1:
        placement["schedulingGates"] = [{"name": names.GATE}]
    elif "" not in hostnames:
        selector[names.HOSTNAME_LABEL] = min(hostnames)
    if "" in hostnames and not launch.zone and len(launch.replicas) > 1:
        placement["affinity"] = {"podAffinity": _one_zone(launch)}
    if "" in hostnames and (rules := _avoided_nodes(launch)):
        required = {
            "requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [{"matchExpressions": rules}]}
        }
        placement["affinity"] = placement.get("affinity", {}) | {"nodeAffinity": required}
    return placement


def _avoided_nodes(launch: Launch) -> list[Manifest]:
    avoided = {key: [value] for key, value in launch.target.avoided_labels.items()}
    if launch.avoided_hostnames and not launch.target.autopilot:
        avoided[names.HOSTNAME_LABEL] = list(launch.avoided_hostnames)
    return [{"key": key, "operator": "NotIn", "values": values} for key, values in avoided.items()]


def _one_zone(launch: Launch) -> Manifest:
    term = {"labelSelector": {"matchLabels": launch.labels}, "topologyKey": names.ZONE_LABEL}
    if launch.target.zoned:
        return {"requiredDuringSchedulingIgnoredDuringExecution": [term]}
    # cluster-autoscaler would add no node for a requirement if its group's template has no zone label, and would add
    # nodes in the wrong zone if the group spans several.
    return {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 100, "podAffinityTerm": term}]}
