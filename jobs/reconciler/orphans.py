"""Garbage collection: finds objects on a cluster that no open attempt accounts for."""

import logging
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import NamedTuple

from django.utils import timezone

from jobs import lifecycle
from jobs.clusters.connections import connect
from jobs.clusters.identity import same_kubernetes
from jobs.kube import helper_pods
from jobs.kube.attempts import AttemptObjects, attempts_on
from jobs.kube.errors import ClusterError, tolerating
from jobs.kube.lost_nodes import is_dead
from jobs.models import Attempt, Cluster, Installation, Job
from slipway.states import Cause

log = logging.getLogger(__name__)

_TIMESTAMPS = ["launched_at", "ended_at"]
_STARTED_AT = timezone.now()
_surveyed: set[int] = set()  # the clusters that this process has asked


class Survey(NamedTuple):
    current: list[AttemptObjects]  # of open attempts
    orphans: list[AttemptObjects]  # of ended ones
    unknown: list[AttemptObjects]  # of attempts that the database lacks, as after a restore


def collect_garbage(cluster: Cluster) -> None:
    remove_orphans(cluster)
    helper_pods.remove_dead(connect(cluster), Installation.get().label, cluster.node_loss_limit)


def remove_orphans(cluster: Cluster, *, unknown_too: bool = False) -> None:
    """Unknown attempts are removed only when an admin asks. They stay on record until they are seen to be gone."""
    found = survey(cluster)
    for objects in found.orphans + (found.unknown if unknown_too else []):
        _remove(objects, cluster)


def survey(cluster: Cluster) -> Survey:
    """Records the unknown attempts, and changes nothing on the cluster."""
    present = sorted(
        attempts_on(connect(cluster), Installation.get().label), key=lambda objects: (objects.job_id, objects.attempt)
    )
    job_ids = {objects.job_id for objects in present}
    attempts = Attempt.objects.filter(job__in=job_ids, pool__cluster__in=same_kubernetes(cluster))
    known = {(attempt.job_id, attempt.number): attempt for attempt in attempts.only("job", "number", *_TIMESTAMPS)}
    found = Survey([], [], [])
    for objects in present:
        attempt = known.get((objects.job_id, objects.attempt))
        if not attempt or _reuses_a_number(objects, attempt):
            found.unknown.append(objects)
        else:
            (found.orphans if attempt.ended_at else found.current).append(objects)
    Cluster.objects.filter(pk=cluster.pk).update(unknown_attempts=[f"{o.job_id}/{o.attempt}" for o in found.unknown])
    return found


def unknown_attempts_of(jobs: Collection[Job]) -> dict[str, str]:
    """For each job with an unknown attempt, the name of its cluster. The answer holds at least for these jobs."""
    clusters = Cluster.objects.filter(written_off_at=None)
    # A restored queue moves before garbage is first collected. Only a job older than this process can be in one.
    for cluster in clusters.exclude(pk__in=list(_surveyed)) if any(j.created_at < _STARTED_AT for j in jobs) else ():
        with suppress(ClusterError):  # waiting for it would hold up every other cluster
            survey(cluster)
        _surveyed.add(cluster.pk)
    recorded = clusters.exclude(unknown_attempts=[]).values_list("name", "unknown_attempts")
    return {entry.partition("/")[0]: name for name, entries in recorded for entry in entries}


def defer_to_unknown_attempt(attempt: Attempt, unknown: Mapping[str, str]) -> bool:
    """Withdraws an attempt whose job is among `unknown`, and pauses its team for an admin."""
    job = attempt.job
    if job.pk not in unknown:
        return False
    message = (
        f"{unknown[job.pk]} has an attempt of this job that the database lacks, as after a restore. "
        f"{job.team} is paused until an admin has removed that attempt or cancelled this job."
    )
    job.team.set_paused(True)
    withdraw_unlaunched(attempt, message)
    return True


def withdraw_unlaunched(attempt: Attempt, message: str) -> None:
    """Ends an attempt that was not launched, with no call to its cluster, where an unknown one may have its name."""
    with lifecycle.locked(attempt) as attempt:
        if not attempt.launched_at:
            lifecycle.stop(attempt, Cause.NOT_DELIVERED, message)
            lifecycle.end(attempt)


def _reuses_a_number(objects: AttemptObjects, attempt: Attempt) -> bool:
    """A restored database gives out numbers again. An attempt that it never launched can have no pods."""
    if attempt.launched_at or not objects.pods():
        return False
    attempt.refresh_from_db(fields=_TIMESTAMPS)  # it may have been launched since it was read
    return not attempt.launched_at


def _remove(objects: AttemptObjects, cluster: Cluster) -> None:
    log.info("Removing the orphaned objects of attempt %s.", objects.attempt, extra={"job": objects.job_id})
    with tolerating(403):
        objects.delete_jobs()
        for pod in objects.pods():
            objects.delete_pod(pod["metadata"]["name"], force=is_dead(objects.api, pod, cluster.node_loss_limit))
        objects.delete_the_rest()
