"""Reconciles the attempts that are due, each by its state. That is safe twice, late, or in parallel."""

import logging
import time
from collections.abc import Callable, Collection
from functools import partial
from typing import TypeVar

from django.db.models import F

from jobs import lifecycle
from jobs.blobs import bucket
from jobs.coordination import wakeups
from jobs.coordination.locks import try_lock
from jobs.kube.errors import ClusterError, Refused
from jobs.models import Attempt, Installation
from jobs.reconciler import claims, launching, node_faults, repair, running, starting, stopping
from jobs.reconciler.batch import Batch
from jobs.reconciler.context import ReconcileContext, Seconds
from slipway.states import Cause, State

log = logging.getLogger(__name__)
T = TypeVar("T")

WORKERS_PER_CLUSTER = 3  # so that a cluster which hangs cannot take them all
_LONGEST_BATCH_SECONDS = 0.25  # after which its rows are too old to act on
_BY_STATE = {
    State.SCALING: starting.reconcile_scaling,
    State.STARTING: starting.reconcile_starting,
    State.RUNNING: running.reconcile_running,
    State.STOPPING: stopping.reconcile_stopping,
}


def wake_clusters() -> None:
    for cluster_id in claims.clusters_with_due_attempts():
        wakeups.advance(cluster_id)


def reconcile_due(cluster_id: int) -> None:
    with try_lock(f"cluster {cluster_id}", WORKERS_PER_CLUSTER) as held:
        installation = ""
        while held and (attempt_ids := claims.claim(cluster_id)):
            installation = installation or Installation.get().label
            delays = reconcile_all(attempt_ids, installation)
            claims.release(delays)
            for delay in {delay for delay in delays.values() if 0 < delay < 1}:  # sooner than beat would come round
                wakeups.advance(cluster_id, delay)


def reconcile(attempt_id: int) -> Seconds:
    return reconcile_all([attempt_id], Installation.get().label)[attempt_id]


def reconcile_all(attempt_ids: Collection[int], installation: str) -> dict[int, Seconds]:
    """Of one cluster. Those that are ready for it are launched together."""
    in_turn = Attempt.objects.filter(pk__in=attempt_ids).order_by(F("checked_at").asc(nulls_first=True))
    attempts = list(in_turn.select_related("job__team", "pool__cluster"))
    batch, to_launch, ends_at = Batch(attempts, installation), [], time.monotonic() + _LONGEST_BATCH_SECONDS
    delays: dict[int, Seconds] = {}
    for attempt in attempts:
        context = ReconcileContext(attempt, installation, shared=batch)
        if delays and time.monotonic() > ends_at:
            delays[attempt.pk] = claims.OVERDUE
        elif (delay := _guarded(context, partial(_step, context))) is None:
            to_launch.append(context)
        else:
            delays[attempt.pk] = delay
    if to_launch:
        failures = launching.launch_all(to_launch)
        lifecycle.mark_checked(*(context.attempt for context in to_launch))  # last, since no pod waits for it
        for context in to_launch:
            delays[context.attempt.pk] = _guarded(context, partial(launching.conclude, context, failures.get(context)))
    return delays


def _step(context: ReconcileContext) -> Seconds | None:
    """None if it is to be launched."""
    attempt, cluster = context.attempt, context.cluster
    if attempt.ended_at:
        return claims.NEVER.total_seconds()
    if cluster.written_off_at:
        lifecycle.abandon(attempt, Cause.WRITTEN_OFF, f"An admin wrote off the cluster {cluster}.")
        lifecycle.end(attempt)
        return 0
    if attempt.state == State.STARTING and not attempt.launched_at:
        return starting.check_before_launch(context)
    return 0 if node_faults.check_nodes(context) else _BY_STATE[State(attempt.state)](context)


def _guarded(context: ReconcileContext, step: Callable[[], T]) -> T | Seconds:
    attempt, cluster = context.attempt, context.cluster
    try:
        return step()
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
