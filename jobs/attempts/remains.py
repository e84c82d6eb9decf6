"""Finds objects on a cluster that no open attempt accounts for."""

import logging

from jobs.clusters import errands
from jobs.clusters.client import ClusterError, connect, tolerating
from jobs.clusters.gangs import Gang, gangs_on
from jobs.locks import try_lock
from jobs.models import Attempt, Cluster, Installation

log = logging.getLogger(__name__)


def sweep(cluster_id: int) -> None:
    with try_lock(f"sweep {cluster_id}") as held:
        cluster = Cluster.objects.filter(pk=cluster_id).first()
        if held and cluster and cluster.is_reachable():
            try:
                remove_remains(cluster)
                errands.remove_ended(connect(cluster), Installation.get().label)
            except ClusterError as error:
                log.warning("%s was not swept: %s", cluster, error)


def remove_remains(cluster: Cluster, *, strangers_too: bool = False) -> None:
    """Strangers belong to attempts that the database lacks, as after a restore. Only an admin's word removes them."""
    gangs = gangs_on(connect(cluster), Installation.get().label)
    attempts = Attempt.objects.filter(job__in={gang.job_id for gang in gangs}, pool__cluster=cluster)
    ended = {(job, number): bool(at) for job, number, at in attempts.values_list("job", "number", "ended_at")}
    strangers = []
    for gang in gangs:
        if ended.get((gang.job_id, gang.attempt), strangers_too):
            _remove(gang)
        elif (gang.job_id, gang.attempt) not in ended:
            strangers.append(f"{gang.job_id}/{gang.attempt}")
    Cluster.objects.filter(pk=cluster.pk).update(strangers=sorted(strangers))


def _remove(gang: Gang) -> None:
    log.info("Removing the remains of attempt %s.", gang.attempt, extra={"job": gang.job_id})
    with tolerating(403):
        gang.delete_jobs()
        for pod in gang.pods():
            gang.delete_pod(pod["metadata"]["name"])
        gang.delete_the_rest()
