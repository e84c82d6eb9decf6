"""Reads the pools, nodes and teams of a snapshot."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from datetime import datetime
from decimal import Decimal
from typing import NamedTuple

from django.conf import settings

from jobs import models
from jobs.clusters import topology
from jobs.scheduling.planner.demand import Size
from jobs.scheduling.planner.model import Cluster, Node, Pool, Quota, Refusal, Team
from quotas import models as quota_models
from slipway.states import Retry, Scaler


def pool_rows() -> dict[int, models.Pool]:
    return {row.pk: row for row in models.Pool.objects.select_related("cluster").defer("cluster__kubeconfig")}


def pools(rows: Iterable[models.Pool], now: datetime) -> dict[int, Pool]:
    return {
        row.pk: Pool(
            id=row.pk,
            name=str(row),
            cluster=_cluster(row.cluster, now),
            gpu_type=row.gpu_type_id,
            shape=Size(row.node_gpus, row.node_cpu, row.node_memory),
            max_nodes=row.max_nodes,
            price=row.node_price or row.price or Decimal(0),
            priced=row.price is not None,
            spot=row.spot,
            scaler=Scaler(row.scaler),
            warm_nodes=row.warm_nodes,
            wanted_nodes=row.wanted_nodes,
            idle_time=row.idle_time.total_seconds(),
            scale_deadline=row.scale_deadline.total_seconds(),
            backed_off_until=_seconds(row.backed_off_until) or 0,
            currency=settings.SLIPWAY_CURRENCY,
            levels=tuple(level.name for level in topology.levels_of(row)),
        )
        for row in rows
    }


def read_nodes(pools: Mapping[int, Pool], ids: Collection[int] | None = None) -> dict[int, dict[int, Node]]:
    """Those nodes, or all, by their pool's id and their own."""
    rows = models.Node.objects.filter(pool__in=pools) if ids is None else models.Node.objects.filter(pk__in=ids)
    found: dict[int, dict[int, Node]] = {}
    for pk, *row, quarantined, problem, domains in rows.values_list(
        *("pk", "pool_id", "name", "gpus", "cpu", "memory", "zone", "ready", "schedulable", "retiring"),
        *("foreign_gpus", "empty_since", "unready_since", "quarantined", "problem", "domains"),
    ):
        pool_id, name, gpus, cpu, memory, zone, ready, schedulable, retiring, foreign, empty, unready = row
        size = Size(gpus, cpu, memory)
        node = Node(name, size, zone, ready, schedulable, retiring, foreign, _seconds(empty), _seconds(unready))
        node.quarantined, node.under_notice = quarantined, problem == models.NodeFault.Code.NOTICE
        if domains and pool_id in pools:
            node.domains = tuple(domains.get(level, "") for level in pools[pool_id].levels)
        found.setdefault(pool_id, {})[pk] = node
    return found


class ReadTeam(NamedTuple):
    team: Team
    row: quota_models.Team
    has_budget: bool
    valid_until: datetime | None  # when a raise or a refusal ends


def read_teams(ids: Collection[int] | None, now: datetime) -> dict[int, ReadTeam]:
    """Those teams, or all, with their quotas, access, volumes and refusals."""
    rows = quota_models.Team.objects.in_bulk(ids)
    teams = {pk: team_of(row) for pk, row in rows.items()}
    budgeted = {pk for pk, row in rows.items() if row.monthly_budget is not None}
    ends = defaultdict(list)
    for quota in add_quotas_and_access(teams, now, volumes=True):
        if quota.monthly_gpu_hours is not None:
            budgeted.add(quota.team_id)
        if quota.is_raised(now):
            ends[quota.team_id].append(quota.raised_until)
    for refusal in models.Refusal.objects.in_force(now).filter(team__in=teams).order_by("pk"):
        scale_up_only = refusal.retry == Retry.SCALE_UP
        teams[refusal.team_id].refusals[refusal.pool_id, refusal.job_id] = Refusal(refusal.message, scale_up_only)
        if refusal.retry_at > now:
            ends[refusal.team_id].append(refusal.retry_at)
    return {
        pk: ReadTeam(team, rows[pk], pk in budgeted, min(filter(None, ends[pk]), default=None))
        for pk, team in teams.items()
    }


def team_of(row: quota_models.Team) -> Team:
    return Team(
        row.pk,
        row.slug,
        paused=row.paused,
        max_gpus_per_member=row.max_gpus_per_member,
        max_active_jobs=row.max_active_jobs,
        max_session_gpus=row.max_session_gpus,
        minimum_runtime=row.minimum_runtime.total_seconds() if row.minimum_runtime else 0,
    )


def add_quotas_and_access(teams: dict[int, Team], now: datetime, *, volumes: bool) -> list[quota_models.Quota]:
    """Returns the rows of the quotas."""
    quotas = list(quota_models.Quota.objects.filter(team__in=teams).order_by("gpu_type_id"))
    for quota in quotas:
        teams[quota.team_id].quotas[quota.gpu_type_id] = Quota(quota.guarantee_at(now), quota.limit_at(now))
    accesses = models.TeamAccess.objects.filter(team__in=teams)
    for pk, cluster, allowed in accesses.values_list("team_id", "cluster__name", "allowed"):
        teams[pk].access[cluster] = allowed
    if volumes:
        claims = models.VolumeClaim.objects.filter(team__in=teams)
        for pk, cluster, volume in claims.values_list("team_id", "cluster__name", "volume_id"):
            teams[pk].volumes.setdefault(cluster, set()).add(volume)
    return quotas


def _cluster(row: models.Cluster, now: datetime) -> Cluster:
    return Cluster(
        name=row.name,
        provider=row.provider,
        region=row.region,
        open_to_all_teams=row.open_to_all_teams,
        reachable=row.is_reachable(now),
        draining=row.draining,
        written_off=row.written_off_at is not None,
        start_deadline=row.start_deadline.total_seconds(),
        node_loss_limit=row.node_loss_limit.total_seconds(),
    )


def _seconds(time: datetime | None) -> float | None:
    return time.timestamp() if time else None
