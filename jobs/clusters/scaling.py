"""Runs the pools' scalers, and keeps the record of what they did."""

from django.db.models import F, Q
from django.utils import timezone

from jobs.clusters.scalers import scaler_of
from jobs.coordination import wakeups
from jobs.coordination.locks import try_lock
from jobs.kube.errors import ClusterError
from jobs.models import Pool, ScalingEvent
from slipway.states import Scaler


def scale(pool_id: int) -> None:
    with try_lock(f"pool {pool_id}") as held:
        pool = Pool.objects.select_related("cluster").filter(pk=pool_id).first()
        if not held or not pool or not pool.cluster.is_reachable():
            return
        if not pool.management_cluster or pool.management_cluster.is_reachable():
            return _resize(pool)
        # If it hangs, each of its pools would take one of the worker's threads.
        with try_lock(f"pools managed by {pool.management_cluster_id}") as is_first:
            if is_first:
                _resize(pool)


def _resize(pool: Pool) -> None:
    error = ""
    try:
        scaler_of(pool).resize(pool)
    except ClusterError as failure:
        error = str(failure)
    if error != pool.scaler_error:
        Pool.objects.filter(pk=pool.pk).update(scaler_error=error)
        code = ScalingEvent.Code.ERROR if error else ScalingEvent.Code.RECOVERED
        pool.scaling_events.create(code=code, message=error or "The scaler works again.")


def wake_pools(*, only_unsettled: bool) -> None:
    pools = Pool.objects.filter(scaler=Scaler.CLUSTER_API)
    if only_unsettled:
        pools = pools.filter(~Q(requested_nodes=F("wanted_nodes")) | Q(nodes__retiring=True))
    for pool_id in set(pools.values_list("pk", flat=True)):
        wakeups.scale(pool_id)


def back_off(pool: Pool) -> None:
    now = timezone.now()
    if Pool.objects.filter(pk=pool.pk).exclude(backed_off_until__gt=now).update(backed_off_until=now + pool.back_off):
        pool.scaling_events.create(
            code=ScalingEvent.Code.BACKED_OFF,
            message="Nodes did not come in time, so the pool is not grown for a while.",
        )
