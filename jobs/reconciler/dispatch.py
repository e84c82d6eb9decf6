"""Claims the attempts that are due and reconciles each by its state. That is safe twice, late, or in parallel."""

import logging
from datetime import timedelta

from django.db import transaction
from django.db.models import Q, QuerySet
from django.db.models.functions import Least
from django.utils import timezone

from jobs import lifecycle
from jobs.blobs import bucket
from jobs.coordination import wakeups
from jobs.coordination.locks import try_lock
from jobs.kube.errors import ClusterError, Refused
from jobs.models import Attempt, Installation
from jobs.reconciler import node_faults, repair, running, starting, stopping
from jobs.reconciler.context import ReconcileContext, Seconds
from jobs.slowdown import stretched
from slipway.states import Cause, State

log = logging.getLogger(__name__)

WORKERS_PER_CLUSTER = 3  # so that a cluster which hangs cannot take them all
_CLAIM_TIMEOUT = stretched(timedelta(seconds=20))
_NEVER = timedelta(days=1)
_BY_STATE = {
    State.SCALING: starting.reconcile_scaling,
    State.STARTING: starting.reconcile_starting,
    State.RUNNING: running.reconcile_running,
    State.STOPPING: stopping.reconcile_stopping,
}


def wake_clusters() -> None:
    for cluster_id in _due().order_by().values_list("pool__cluster", flat=True).distinct():
        wakeups.advance(cluster_id)


def reconcile_due(cluster_id: int) -> None:
    with try_lock(f"cluster {cluster_id}", WORKERS_PER_CLUSTER) as held:
        while held and (attempt_id := _claim(cluster_id)):
            delay = reconcile(attempt_id)
            # A wake-up meanwhile has set an earlier time, which stands.
            soonest = Least("next_check_at", timezone.now() + timedelta(seconds=delay))
            Attempt.objects.filter(pk=attempt_id).update(busy_until=None, next_check_at=soonest)
            if 0 < delay < 1:  # sooner than beat would come round
                wakeups.advance(cluster_id, delay)


def reconcile(attempt_id: int) -> Seconds:
    attempt = Attempt.objects.select_related("job__team", "pool__cluster").get(pk=attempt_id)
    cluster = attempt.pool.cluster
    if attempt.ended_at:
        return _NEVER.total_seconds()
    if cluster.written_off_at:
        lifecycle.abandon(attempt, Cause.WRITTEN_OFF, f"An admin wrote off the cluster {cluster}.")
        lifecycle.end(attempt)
        return 0
    context = ReconcileContext(attempt, Installation.get().label)
    try:
        return 0 if node_faults.check_nodes(context) else _BY_STATE[State(attempt.state)](context)
    except ClusterError as error:
        if isinstance(error, Refused) and error.status == 403:
            repair.restore_access(context)
        log.warning("%s: %s", cluster, error, extra={"job": attempt.job_id})
        # Any error but a refusal may name the cluster's addresses.
        answer = error if isinstance(error, Refused) else "It does not answer, or answers with an error."
        lifecycle.warn_once(attempt, "cluster_error", f"{cluster}: {answer} Slipway keeps trying.")
        return 3
    except bucket.Unavailable as error:
        lifecycle.warn_once(attempt, "storage_error", f"Its code cannot be read. {error} Slipway keeps trying.")
        return 3
    except Exception:
        # One attempt's fault must not hold up the others of its cluster.
        log.exception("An attempt could not be reconciled.", extra={"job": attempt.job_id})
        return 10


def _due() -> QuerySet[Attempt]:
    now = timezone.now()
    return Attempt.objects.filter(Q(busy_until=None, next_check_at__lte=now) | Q(busy_until__lt=now), ended_at=None)


@transaction.atomic
def _claim(cluster_id: int) -> int | None:
    due = _due().filter(pool__cluster=cluster_id).select_for_update(skip_locked=True, no_key=True, of=["self"])
    attempt_id = due.order_by("next_check_at").values_list("pk", flat=True).first()
    if attempt_id:
        now = timezone.now()
        Attempt.objects.filter(pk=attempt_id).update(busy_until=now + _CLAIM_TIMEOUT, next_check_at=now + _NEVER)
    return attempt_id
