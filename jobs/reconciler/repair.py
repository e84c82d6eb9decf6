"""Puts back what someone has deleted from under the attempts that run on a cluster."""

import logging
from contextlib import suppress

from django.db.models import Count, F, OuterRef, Subquery

from jobs import lifecycle, workloads
from jobs.clusters.connections import connect
from jobs.kube.attempts import attempts_on
from jobs.kube.errors import ClusterError
from jobs.models import Attempt, Cluster, Installation, Replica
from jobs.reconciler.context import ReconcileContext

log = logging.getLogger(__name__)


def restore_deleted(cluster: Cluster) -> None:
    """A running pod no longer needs its ConfigMaps and Secrets, and a deleted pod or Job ends the attempt."""
    installation = Installation.get().label
    live = Attempt.objects.filter(pool__cluster=cluster, launched_at__isnull=False, cause="")
    # Read first, so that each of these had its Service before the list was made.
    rows = live.filter(ended_at=None).with_pool().select_related("job__team").defer("job__spec")
    sizes = Replica.objects.filter(attempt=OuterRef("pk")).values("attempt").annotate(size=Count("pk")).values("size")
    attempts = list(rows.annotate(size=Subquery(sizes), framework=F("job__spec__framework")))
    if not attempts:
        return
    with_service = {(o.job_id, o.attempt) for o in attempts_on(connect(cluster), installation, kinds=["Service"])}
    teams = set()
    for attempt in attempts:
        attempt.pool.cluster = cluster
        context = ReconcileContext(attempt, installation)
        try:
            if attempt.job.team_id not in teams:
                teams.add(attempt.job.team_id)
                context.namespace.prepare(context.objects.api)  # its ServiceAccount and NetworkPolicy
            is_missing = (attempt.job_id, attempt.number) not in with_service
            if is_missing and workloads.needs_service(attempt.size, attempt.framework) and live.filter(pk=attempt.pk):
                _restore_service(context)
        except ClusterError as error:
            log.warning("Deleted objects were not put back on %s: %s", cluster, error, extra={"job": attempt.job_id})


def restore_access(context: ReconcileContext) -> None:
    """Without its RoleBinding, Slipway can neither read an attempt's logs nor stop it."""
    with suppress(ClusterError):  # the refusal that led here is the one to report
        context.namespace.prepare(context.objects.api, again=True)


def _restore_service(context: ReconcileContext) -> None:
    context.objects.create([workloads.service(context.outline)])
    message = f"Its Service, by which replicas find each other, was deleted on {context.cluster}. It is back."
    lifecycle.warn_once(context.attempt, "service_restored", message)
