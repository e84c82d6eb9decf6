"""Sums over the allocations: what is held now, and what was used in a span of time."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta
from decimal import Decimal

from django.db.models import DurationField, ExpressionWrapper, F, Q, QuerySet, Sum, Value
from django.db.models.functions import Greatest, Least

from quotas.models import Allocation, Quota, Team

RECENT = timedelta(days=7)


@dataclass(frozen=True)
class Standing:
    team: Team
    gpu_type: str
    guarantee: int  # with a raise, while it lasts
    limit: int
    in_use: int
    raised_until: datetime | None = None

    @property
    def free(self) -> int:
        return max(self.limit - self.in_use, 0)

    @property
    def over(self) -> int:
        """GPUs held past the limit, as after it was lowered."""
        return max(self.in_use - self.limit, 0)

    @property
    def sentence(self) -> str:
        margin = f"{self.over} over" if self.over else "within"
        return f"{self.team} holds {self.in_use} {self.gpu_type} GPUs, {margin} its limit of {self.limit}."


@dataclass(frozen=True)
class Use:
    gpu_hours: float
    cost: Decimal


def standings(teams: Iterable[Team], now: datetime) -> list[Standing]:
    """One for each quota, and one with a limit of 0 for GPUs that a team still holds after its quota was removed."""
    by_id = {team.pk: team for team in teams}
    open_rows = Allocation.objects.filter(team__in=by_id, ended_at=None).values_list("team", "gpu_type")
    held = {(team, gpu_type): gpus for team, gpu_type, gpus in open_rows.annotate(gpus=Sum("count"))}
    found = [
        Standing(
            team=by_id[quota.team_id],
            gpu_type=quota.gpu_type_id,
            guarantee=quota.guarantee_at(now),
            limit=quota.limit_at(now),
            in_use=held.pop((quota.team_id, quota.gpu_type_id), 0),
            raised_until=quota.raised_until if quota.is_raised(now) else None,
        )
        for quota in Quota.objects.filter(team__in=by_id).order_by()
    ]
    found += [Standing(by_id[team], gpu_type, 0, 0, gpus) for (team, gpu_type), gpus in held.items()]
    return sorted(found, key=lambda standing: (standing.team.slug, standing.gpu_type))


def recent_use(now: datetime) -> dict[tuple[int, str], float]:
    """GPU-hours of the last seven days, by team id and GPU type."""
    use = use_between(Allocation.objects.all(), now - RECENT, now)
    return {(team, gpu_type): part.gpu_hours for team, parts in use.items() for gpu_type, part in parts.items()}


def use_between(allocations: QuerySet[Allocation], start: datetime, end: datetime) -> dict[int, dict[str, Use]]:
    """By team id and GPU type. An open allocation counts up to `end`."""
    # PostgreSQL's LEAST skips a NULL.
    span = Least("ended_at", Value(end)) - Greatest("started_at", Value(start))
    held = ExpressionWrapper(F("count") * span, DurationField())
    # Summed by price, since sums of exact decimals over every row would take several times as long.
    rows = (
        allocations.filter(Q(ended_at=None) | Q(ended_at__gt=start), started_at__lt=end)
        .values_list("team", "gpu_type", "price")
        .annotate(held=Sum(held))
    )
    use: dict[int, dict[str, Use]] = defaultdict(dict)
    for team, gpu_type, price, time in rows:
        hours = Decimal(time // timedelta(microseconds=1)) / 3_600_000_000
        so_far = use[team].get(gpu_type, Use(0, Decimal(0)))
        use[team][gpu_type] = Use(so_far.gpu_hours + float(hours), so_far.cost + hours * price)
    return dict(use)
