"""A job's folder on its team's output volume: from which clusters it can be reached, and its removal."""

from collections.abc import Iterator
from contextlib import contextmanager
from secrets import token_hex

from django.utils import timezone

from jobs.clusters.connections import helper_pods_in, team_namespace
from jobs.coordination.database import release_connection
from jobs.kube import helper_pods
from jobs.kube.errors import ClusterError
from jobs.models import Job, VolumeClaim
from jobs.workloads.storage import OUTPUT_DIR
from quotas.models import Viewer
from slipway.text import clip

ROOT = "/outputs"
_MAX_PATH_BYTES = 4096


class NoOutputs(Exception):
    """There is no such file, or the job has kept nothing."""


class Missing(NoOutputs):
    pass


class Busy(Exception):
    """Too many requests are reading outputs."""


class Changed(Exception):
    """What has been read of a file does not belong together."""


class Unavailable(Exception):
    """The volume cannot be read just now."""

    def message_for(self, user: Viewer) -> str:
        """The cause may name a cluster's addresses."""
        plain = "The outputs cannot be read just now. If it lasts, ask an admin, who can see the cause here."
        return str(self) if user.is_superuser else plain


def missing(path: str) -> Missing:
    return Missing(f'The job has no output "{clip(path, 200)}".')


def tidy(path: str) -> str:
    """From the top of the outputs, however it was typed. It may be copied from a log, where it is absolute."""
    parts = [part for part in f"{path}/".removeprefix(f"{OUTPUT_DIR}/").split("/") if part not in ("", ".")]
    if ".." in parts or "\0" in path or len(path.encode(errors="replace")) > _MAX_PATH_BYTES:
        raise missing(path)
    return "/".join(parts)


def is_yet_to_run(job: Job) -> bool:
    """Its folder does not exist then, and a pod that mounted it would make it."""
    has_outputs = bool(job.output_volume_id and not job.outputs_removed_at)
    return has_outputs and not job.attempts.exclude(launched_at=None).exists()


def remove(job: Job) -> None:
    with helper_pod(job, whole_volume=True) as pod:
        # The hidden ones are what interrupted copies for resume_from have left.
        b"".join(pod.run("sh", "-c", f"rm -rf {ROOT}/{job.pk} {ROOT}/.{job.pk}.*"))
    Job.objects.filter(pk=job.pk).update(outputs_removed_at=timezone.now())


@contextmanager
def helper_pod(job: Job, *, whole_volume: bool = False) -> Iterator[helper_pods.HelperPod]:
    """A pod for one task, on the first cluster that starts one: another's policies may refuse it."""
    scope = {} if whole_volume else {"subPath": job.pk, "readOnly": True}
    failures = []
    for claim, pods in places(job):
        pod = None
        try:
            pods.namespace.prepare(pods.api)
            with pods.running(
                f"{job.pk}-outputs-{token_hex(3)}",
                ["sleep", "3600"],
                lifetime=3600,
                volumes=[{"name": "outputs", "persistentVolumeClaim": {"claimName": claim.claim_name}}],
                mounts=[{"name": "outputs", "mountPath": ROOT, **scope}],
            ) as pod:
                yield pod
                return
        except ClusterError as error:
            failures.append(f"The outputs cannot be read on {claim.cluster}: {error}")
            if pod:
                break
    raise Unavailable(" ".join(failures))


def places(job: Job) -> list[tuple[VolumeClaim, helper_pods.HelperPods]]:
    pool = job.attempts.exclude(launched_at=None).order_by("number").values_list("pool", flat=True).last()
    found = [
        (claim, helper_pods_in(claim.cluster, team_namespace(claim.cluster, job.team.slug), pool))
        for claim in _claims(job)
    ]
    release_connection()
    return found


def _claims(job: Job) -> list[VolumeClaim]:
    """First those on clusters that have a node running."""
    if not job.output_volume:
        raise NoOutputs("The job keeps no outputs. Submit it with outputs: true.")
    if job.outputs_removed_at:
        raise NoOutputs(
            f"The job's outputs were removed on {job.outputs_removed_at:%Y-%m-%d}, at the end of their term."
        )
    claims = VolumeClaim.objects.filter(volume=job.output_volume, team=job.team).select_related("cluster")
    reachable = [claim for claim in claims.order_by("pk") if claim.cluster.is_reachable()]
    if not reachable:
        raise Unavailable(f"No cluster that reaches the volume {job.output_volume} answers.")
    return sorted(reachable, key=lambda claim: not claim.cluster.pools.filter(nodes__ready=True).exists())
