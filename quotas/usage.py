"""Reports of what was billed, in GPU-hours and money: from the daily totals, and the charges that those lack."""

import csv
import io
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal
from typing import Any

from django.contrib.auth import get_user_model
from django.db import connection
from django.db.models import Min
from django.utils import timezone

from quotas import days
from quotas.models import Charge, Team

_COLUMNS = {
    "day": "day",
    "team": "team.slug",
    "member": "member.username",
    "gpu_type": "gpu_type_id",
    "cluster": "cluster",
}
DIMENSIONS = tuple(_COLUMNS)
MAX_DAYS = 3660

# Times are in seconds from the start of the report. `edges` cuts the range into spans: one per day, or one in all.
# For speed, charges with the same first and last span are summed first. Each sum is then split among its spans.
# LEAST skips the NULL end of an open charge. MATERIALIZED keeps PostgreSQL from starting parallel workers, which take
# longer than the query.
_CHARGES = """
    WITH sums AS MATERIALIZED (
        SELECT team_id, member_id, gpu_type_id, cluster, price, SUM(quantity) AS quantity,
            width_bucket(since, %(edges)s::float8[]) AS first, SUM(quantity * since) AS starts,
            width_bucket(until, %(edges)s::float8[]) AS last, SUM(quantity * until) AS ends
        FROM quotas_allocation allocation
        JOIN quotas_charge charge ON charge.allocation_id = allocation.id
        CROSS JOIN LATERAL (
            SELECT date_part('epoch', GREATEST(charge.started_at, %(start)s) - %(start)s) AS since,
                date_part('epoch', LEAST(charge.ended_at, allocation.ended_at, %(end)s) - %(start)s) AS until
        ) billed
        WHERE {which} AND charge.started_at < %(end)s AND (charge.ended_at IS NULL OR charge.ended_at > %(start)s)
        GROUP BY team_id, member_id, gpu_type_id, cluster, price, first, last
    )
    SELECT %(first)s::date + span - 1 AS day, team_id, member_id, gpu_type_id, cluster, price, seconds
    FROM sums
    CROSS JOIN (SELECT %(edges)s::float8[] AS edges) cuts
    CROSS JOIN generate_series(first, last) span
    CROSS JOIN LATERAL (
        SELECT (
            CASE WHEN span = last THEN ends ELSE quantity * edges[span + 1] END
            - CASE WHEN span = first THEN starts ELSE quantity * edges[span] END
        )::numeric AS seconds
    ) part
    WHERE seconds > 0
"""
_NOT_SUMMED = "team_id = ANY(%(teams)s) AND (allocation.ended_at IS NULL OR allocation.ended_at >= %(ended)s)"
_REPORT = """
    SELECT {columns} SUM(CASE WHEN gpu_type_id IS NULL THEN 0 ELSE seconds END) / 3600, SUM(seconds * price) / 3600
    FROM (
        ({charges})
        UNION ALL
        SELECT day, team_id, member_id, gpu_type_id, cluster, price, seconds
        FROM quotas_usagetotal
        WHERE team_id = ANY(%(teams)s) AND day BETWEEN %(first)s AND %(last)s AND ended_on < %(until)s
    ) parts
    JOIN quotas_team team ON team.id = team_id
    JOIN {users} member ON member.id = member_id
    {grouping}
"""
_SUM_DAY = f"""
    INSERT INTO quotas_usagetotal (ended_on, day, team_id, member_id, gpu_type_id, cluster, price, seconds)
    SELECT %(last)s, day, team_id, member_id, gpu_type_id, cluster, price, SUM(seconds)
    FROM ({_CHARGES.format(which="allocation.ended_at >= %(ended)s AND allocation.ended_at < %(end)s")}) parts
    GROUP BY day, team_id, member_id, gpu_type_id, cluster, price
"""


class UsageError(ValueError):
    pass


@dataclass(frozen=True, kw_only=True)
class Row:
    """A dimension that the report was not split by is None. So is the GPU type of pools without GPUs."""

    day: date | None = None
    team: str | None = None
    member: str | None = None
    gpu_type: str | None = None
    cluster: str | None = None
    gpu_hours: float
    cost: Decimal


def report(
    teams: Iterable[Team], first: date, last: date, by: Sequence[str] = (), now: datetime | None = None
) -> list[Row]:
    """Use from day `first` to day `last`, both included, in the installation's time zone; sorted as `by` says.

    A combination without any usage has no row.
    """
    by = list(dict.fromkeys(by))
    check(first, last, by)
    positions = ", ".join(str(position + 1) for position in range(len(by)))
    query = _REPORT.format(
        columns="".join(f"{_COLUMNS[name]}, " for name in by),
        charges=_CHARGES.format(which=_NOT_SUMMED),
        users=get_user_model()._meta.db_table,
        grouping=f"GROUP BY {positions} ORDER BY {positions}" if by else "HAVING COUNT(*) > 0",
    )
    until, spans = days.summed_until(), _spans(first, last, by_day="day" in by)
    spans["end"] = min(spans["end"], now or timezone.now())
    spans |= {"teams": [team.pk for team in teams], "until": until, "ended": days.start_of(max(until, first))}
    with connection.cursor() as cursor:
        cursor.execute(query, spans)
        return [
            Row(**dict(zip(by, names, strict=True)), gpu_hours=float(hours), cost=round(cost, 4))
            for *names, hours, cost in cursor.fetchall()
        ]


def sum_day(day: date) -> None:
    """Stores the totals of the allocations that ended on this day."""
    start, end = days.start_of(day), days.start_of(day + days.DAY)
    charges = Charge.objects.filter(allocation__ended_at__gte=start, allocation__ended_at__lt=end)
    if since := charges.aggregate(at=Min("started_at"))["at"]:
        with connection.cursor() as cursor:
            cursor.execute(_SUM_DAY, _spans(days.day_of(since), day, by_day=True) | {"ended": start})


def _spans(first: date, last: date, *, by_day: bool) -> dict[str, Any]:
    after = last + days.DAY
    edges = [days.start_of(day) for day in (days.each(first, after) if by_day else (first, after))]
    cuts = [(edge - edges[0]).total_seconds() for edge in edges]
    return {"first": first, "last": last, "start": edges[0], "end": edges[-1], "edges": cuts}


def summed(rows: Iterable[Row], by: str) -> list[Row]:
    """Sums the rows of a report so that only the dimension `by` remains."""
    groups: dict[Any, list[Row]] = defaultdict(list)
    for row in rows:
        groups[getattr(row, by)].append(row)
    return [
        Row(**{by: key}, gpu_hours=sum(row.gpu_hours for row in own), cost=sum((row.cost for row in own), Decimal(0)))
        for key, own in groups.items()
    ]


def to_csv(rows: Sequence[Row], by: Sequence[str] = ()) -> str:
    """`by` orders the columns, and supplies the header of an empty report."""
    names = list(by) or [name for name in DIMENSIONS if rows and getattr(rows[0], name) is not None]
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow([*names, "gpu_hours", "cost"])
    for row in rows:
        cells = [_escape_formula(str(getattr(row, name) or "")) for name in names]
        writer.writerow([*cells, f"{row.gpu_hours:.4f}", f"{row.cost:.4f}"])
    return text.getvalue()


def _escape_formula(cell: str) -> str:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first."""
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell


def check(first: date, last: date, by: Sequence[str] = ()) -> None:
    for name in by:
        if name not in DIMENSIONS:
            raise UsageError(f"Usage cannot be split by {name!r}. Use any of: {', '.join(DIMENSIONS)}.")
    if first > last:
        raise UsageError(f"The first day, {first}, is after the last, {last}.")
    if first.year < 1970 or last.year > 9000:
        raise UsageError("Days must lie in the years 1970 to 9000.")
    if (last - first).days >= MAX_DAYS:
        raise UsageError(f"A report covers at most {MAX_DAYS:,} days; this one has {(last - first).days + 1:,}.")
