"""Records what nodes a cluster's pools have, over time. Only the watcher that leads the cluster calls it."""

from datetime import datetime, timedelta

from jobs.models import Node, NodePeriod, Pool, PoolPeriod
from slipway.efficiency import NodeState
from slipway.slowdown import stretched
from slipway.states import Scaler

INTERVAL = timedelta(seconds=10)
# Over a shorter one, as when a watcher restarts, the nodes count as unchanged.
LONGEST_GAP = stretched(timedelta(minutes=1))
_FIELDS = ("gpus", "state", "foreign_gpus", "missing_gpus")


def record(cluster_id: int, now: datetime) -> None:
    pools = Pool.objects.filter(cluster=cluster_id).order_by().in_bulk()
    _extend_pools(pools, now)
    still_open = NodePeriod.objects.filter(pool__in=pools, ended_at=None)
    before = {(period.pool_id, period.node): period for period in still_open}
    ended, started = [], []
    shown = ("pool", "name", "ready", "schedulable", "quarantined", "gpus", "foreign_gpus", "most_gpus")
    for node in Node.objects.filter(pool__in=pools).only(*shown):
        old = before.pop((node.pool_id, node.name), None)
        new = _period(node, pools[node.pool_id], old, now)
        if not old or any(getattr(old, name) != getattr(new, name) for name in _FIELDS):
            started.append(new)
            ended += [old.pk] if old else []
    NodePeriod.objects.filter(pk__in=[*ended, *(gone.pk for gone in before.values())]).update(ended_at=now)
    NodePeriod.objects.bulk_create(started)


def _extend_pools(pools: dict[int, Pool], now: datetime) -> None:
    recent = PoolPeriod.objects.filter(pool__in=pools, ended_at__gte=now - LONGEST_GAP).order_by("pk")
    latest, extended, started = {period.pool_id: period for period in recent}, [], []
    for pool in pools.values():
        period, warm_nodes = latest.get(pool.pk), pool.warm_nodes if pool.scaler == Scaler.CLUSTER_API else 0
        if period and (period.price, period.warm_nodes) == (pool.unit_price, warm_nodes):
            extended.append(period.pk)
        else:
            since = period.ended_at if period else now
            fields = {"started_at": since, "ended_at": max(since, now), "warm_nodes": warm_nodes}
            started.append(PoolPeriod(pool=pool, price=pool.unit_price, **fields))
    PoolPeriod.objects.filter(pk__in=extended, ended_at__lt=now).update(ended_at=now)
    PoolPeriod.objects.bulk_create(started)


def _period(node: Node, pool: Pool, old: NodePeriod | None, now: datetime) -> NodePeriod:
    offered = node.gpus + node.foreign_gpus
    is_new = not old or (old.state == NodeState.BOOTING and now - old.started_at < pool.scale_deadline)
    if node.ready and node.schedulable and not node.quarantined and (offered or not pool.gpu_type_id):
        state = NodeState.READY
    elif is_new and pool.scaler != Scaler.FIXED and not node.quarantined:
        state = NodeState.BOOTING
    else:
        state = NodeState.UNAVAILABLE
    since = max(now, old.started_at) if old else now
    period = NodePeriod(pool=pool, node=node.name, started_at=since, state=state, gpus=0)
    if pool.gpu_type_id:
        period.gpus = max(node.most_gpus, offered) or pool.node_gpus
        period.foreign_gpus, period.missing_gpus = node.foreign_gpus, period.gpus - offered
    return period
