"""Lifts a gang's start barrier once every replica waits at it. `jobs.workloads.barrier` says how it holds them.

A kubelet retries a waiting container, and reports on it, only every 10 to 15 s, or when its pod changes. So the pods
of a small gang get an annotation, which makes their kubelets sync at once. A large gang is spared those calls.
"""

from datetime import timedelta
from functools import partial

from jobs import lifecycle, workloads
from jobs.kube.parallel import in_parallel
from jobs.kube.pods import AT_BARRIER, INITIALIZED
from jobs.lifecycle.verdicts import all_at_barrier
from jobs.models import Replica
from jobs.reconciler.context import ReconcileContext
from slipway.slowdown import stretched

SMALL_GANG = 64
_SYNC_AGAIN = timedelta(seconds=2)  # a kubelet may hear of the annotation before it hears of the ConfigMap
_TIME_TO_PASS = stretched(timedelta(minutes=1))


def advance(context: ReconcileContext, *, may_lift: bool) -> None:
    attempt = context.attempt
    if may_lift and not attempt.barrier_lifted_at and all_at_barrier(context.replicas):
        attempt.barrier_lifted_at = lifecycle.mark_barrier_lifted(attempt)
    if attempt.barrier_lifted_at and any(replica.reason == AT_BARRIER for replica in context.replicas):
        launch = context.outline
        context.objects.create([workloads.service(launch), *workloads.barrier_objects(launch)], is_launched=True)
    if len(context.replicas) <= SMALL_GANG and (due := [r for r in context.replicas if _needs_sync(context, r)]):
        in_parallel([partial(context.objects.sync_pod, replica.pod_name) for replica in due])
        lifecycle.mark_synced(attempt, due)


def is_passing(context: ReconcileContext) -> bool:
    """A gang that has only just become complete is not stopped by its start deadline."""
    lifted_at = context.attempt.barrier_lifted_at
    return context.now - lifted_at < _TIME_TO_PASS if lifted_at else all_at_barrier(context.replicas)


def _needs_sync(context: ReconcileContext, replica: Replica) -> bool:
    lifted_at, synced_at = context.attempt.barrier_lifted_at, replica.synced_at
    if replica.reason == AT_BARRIER and lifted_at:
        return not synced_at or synced_at < max(lifted_at, context.now - _SYNC_AGAIN)
    return replica.reason == INITIALIZED and not synced_at
