"""From an attempt's rows to the description that its manifests are rendered from."""

from collections.abc import Sequence
from dataclasses import replace

from django.conf import settings
from django.db.models import Q
from django.utils import timezone
from django.utils.crypto import salted_hmac

from jobs import workloads
from jobs.clusters import topology
from jobs.clusters.profiles import is_karpenter
from jobs.code.reading import Expired, JobCode, code_of
from jobs.kube.namespaces import Namespace
from jobs.models import Attempt, Job, NodeFault, Replica
from jobs.pipelines import inputs
from jobs.reconciler.batch import Batch
from jobs.storage import secrets, volumes
from slipway.spec import Problem, SpecError, parse_spec
from slipway.spec.limits import MAX_FILES_BYTES
from slipway.states import Cause


def manifests(attempt: Attempt, replicas: Sequence[Replica], namespace: Namespace) -> list[workloads.Manifest]:
    """Works for unsaved rows too, which is how a preview gets them."""
    return workloads.render(describe(attempt, namespace, Batch([attempt], namespace.installation, replicas)))


def describe(attempt: Attempt, namespace: Namespace, batch: Batch) -> workloads.Launch:
    """Raises SpecError if a secret or volume has been taken away."""
    job, launch = attempt.job, outline(attempt, namespace, batch)
    mounts, output_claim = volumes.mounts_for(job, launch.spec, attempt.pool.cluster)
    code = code_for(job)
    return replace(
        launch,
        bundle=b"".join(code.archive()) if code and not is_streamed(code) else None,
        streamed_bytes=code.archive_size if code and is_streamed(code) else 0,
        secrets=secrets.values_for(job, launch.spec),
        registry_logins=secrets.logins_for(job, launch.spec) if job.team_id in batch.teams_with_logins else {},
        token=salted_hmac("attempt", f"{job.pk}-{attempt.number}", algorithm="sha256").hexdigest(),
        mounts=[*mounts, *inputs.mounts_for(job, launch.spec, attempt.pool.cluster)],
        output_claim=output_claim,
    )


def code_for(job: Job) -> JobCode | None:
    try:
        return code_of(job)
    except Expired as error:
        raise SpecError([Problem("code", str(error))]) from None


def is_streamed(code: JobCode) -> bool:
    """Otherwise it goes in ConfigMaps, which a kubelet fetches once for all of its node's pods."""
    return bool(code.stored) and code.archive_size > MAX_FILES_BYTES


def outline(attempt: Attempt, namespace: Namespace, batch: Batch) -> workloads.Launch:
    """Without files, secrets and volumes."""
    job, pool, replicas = attempt.job, attempt.pool, batch.replicas_of(attempt)
    # If the last plan did not fit, for a reason that the planner cannot see, kube-scheduler chooses the nodes.
    unpinned = attempt.number > 1 and job.attempts.filter(number=attempt.number - 1, cause=Cause.UNSCHEDULABLE).exists()
    pins = {} if unpinned else {name: node.hostname for name, node in batch.nodes_of(attempt).items()}
    spec, target = parse_spec(job.spec), batch.target_of(attempt, with_identity=bool(namespace.identity))
    if (within := spec.placement.within) and len(replicas) > 1:  # this holds the gang together even if it is not pinned
        domain = topology.selector(pool, {replica.node for replica in replicas}, within)
        target = replace(target, node_selector={**target.node_selector, **domain})
    return workloads.Launch(
        spec=spec,
        job_id=job.pk,
        attempt=attempt.number,
        team=namespace.team,
        installation=namespace.installation,
        namespace=namespace.name,
        target=target,
        replicas=[
            workloads.ReplicaPlan(r.role, r.index, r.gpus, r.cpu, r.memory, pins.get(r.node, "")) for r in replicas
        ],
        avoided_hostnames=() if all(r.node in pins for r in replicas) else _avoided_hostnames(attempt, replicas),
        zone="" if unpinned else attempt.zone,
        resume_from=spec.resume_from,
        stop_grace=settings.SLIPWAY_STOP_GRACE,
        deadline=job.max_runtime and job.max_runtime + pool.scale_deadline + pool.cluster.start_deadline,
        helper_image=settings.SLIPWAY_HELPER_IMAGE,
    )


def _avoided_hostnames(attempt: Attempt, replicas: Sequence[Replica]) -> list[str]:
    """A node that the planner chose is not avoided: it does so only if the job cannot do without."""
    if is_karpenter(attempt.pool.node_selector):  # it makes no node for a pod whose affinity names a host
        return []
    faults = NodeFault.objects.avoided(timezone.now()).filter(attempt__job=attempt.job_id, pool=attempt.pool_id)
    nodes = attempt.pool.nodes.filter(Q(quarantined=True) | Q(name__in=faults.values("node")))
    return sorted(nodes.exclude(name__in={replica.node for replica in replicas}).values_list("hostname", flat=True))
