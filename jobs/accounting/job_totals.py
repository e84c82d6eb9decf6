"""The GPU-hours of jobs by day: stored once a job has finished, and worked out from the ledger until then."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import asdict
from datetime import date, datetime, timedelta
from operator import attrgetter
from typing import Any, NamedTuple

from django.db.models import F, Q, QuerySet, Sum
from django.db.models.expressions import RawSQL

from jobs.accounting import gpu_hours
from jobs.accounting.gpu_hours import AMOUNTS, Amounts
from jobs.goodput.division import Billed, Run, running_since
from jobs.goodput.report import startups
from jobs.models import Attempt, Event, GpuTime, Job, Pool, TeamTotal, WasteTotal
from quotas import days
from quotas.models import Charge

_TEAM_KEYS = ("day", "team_id", "pool_id", "cause", "is_followed", "has_evidence")
_WASTE_KEYS = ("day", "team_id", "pool_id", "job_id")
_WASTE_AMOUNTS = tuple(name for name in AMOUNTS if hasattr(WasteTotal, name))


class Row(NamedTuple):
    amounts: Amounts
    day: date
    job_id: str
    team_id: int
    pool_id: int | None
    cause: str = ""
    is_followed: bool = False
    has_evidence: bool = False


class JobHours:
    """From day `first` to day `last`, of some teams or all, and of one pool or all."""

    def __init__(
        self, first: date, last: date, now: datetime, teams: Collection[int] | None = None, pool: Pool | None = None
    ) -> None:
        until, of_teams = days.summed_until(), Q() if teams is None else Q(team__in=teams)
        self._stored = of_teams & Q(day__range=(first, last), ended_on__lt=until) & (Q(pool=pool) if pool else Q())
        not_summed = Q(finished_at=None) | Q(finished_at__gte=days.start_of(max(until, first)))
        jobs = Job.objects.filter(of_teams, not_summed, created_at__lt=days.start_of(last + days.DAY))
        self._rows = list(_rows(jobs, first, last, now))
        if pool:
            hopeful = _accepting(jobs.unfinished(), pool)
            rows = (row for row in self._rows if row.pool_id == pool.pk or (not row.pool_id and row.job_id in hopeful))
            self._rows = [row._replace(pool_id=pool.pk) for row in rows]

    def by(self, *keys: str) -> dict[tuple[Any, ...], Amounts]:
        sums = _summed(self._rows, keys)
        for row in TeamTotal.objects.filter(self._stored).values_list(*keys).annotate(*(Sum(name) for name in AMOUNTS)):
            sums[row[: len(keys)]].add(Amounts(*row[len(keys) :]))
        return sums

    def most_wasteful(self, count: int) -> list[tuple[str, Amounts]]:
        """By job id. A job is either all in the totals or not at all, so the top of each is enough."""
        billed = (row for row in self._rows if row.amounts.total)
        found = {job_id: amounts for (job_id,), amounts in _summed(billed, ["job_id"]).items()}
        stored = WasteTotal.objects.filter(self._stored)
        ranked = stored.values("job").annotate(wasted=Sum(F("idle") + F("stranded") + F("lost"))).order_by("-wasted")
        top = stored.filter(job__in=list(ranked.values_list("job", flat=True)[:count]))
        for job_id, *sums in top.values_list("job").annotate(*(Sum(name) for name in _WASTE_AMOUNTS)):
            found[job_id] = Amounts(**dict(zip(_WASTE_AMOUNTS, sums, strict=True)))
        wasteful = [(job_id, amounts) for job_id, amounts in found.items() if amounts.wasted]
        return sorted(wasteful, key=lambda each: -each[1].wasted)[:count]


def sum_day(day: date) -> None:
    """Stores the totals of the jobs that finished on this day."""
    end = days.start_of(day + days.DAY)
    jobs = Job.objects.filter(finished_at__gte=days.start_of(day), finished_at__lt=end)
    rows = list(_rows(jobs, days.EPOCH, day, end))
    TeamTotal.objects.bulk_create(
        TeamTotal(ended_on=day, **dict(zip(_TEAM_KEYS, key, strict=True)), **asdict(amounts))
        for key, amounts in _summed(rows, _TEAM_KEYS).items()
    )
    wasteful = {row.job_id for row in rows if row.amounts.wasted}
    billed = [row for row in rows if row.job_id in wasteful and row.amounts.total]
    WasteTotal.objects.bulk_create(
        WasteTotal(
            ended_on=day,
            **dict(zip(_WASTE_KEYS, key, strict=True)),
            **{name: getattr(amounts, name) for name in _WASTE_AMOUNTS},
        )
        for key, amounts in _summed(billed, _WASTE_KEYS).items()
    )


def _summed(rows: Iterable[Row], keys: Collection[str]) -> defaultdict[tuple[Any, ...], Amounts]:
    sums: defaultdict[tuple[Any, ...], Amounts] = defaultdict(Amounts)
    getters = [attrgetter(key) for key in keys]
    for row in rows:
        sums[tuple(get(row) for get in getters)].add(row.amounts)
    return sums


def _rows(jobs: QuerySet[Job], first: date, last: date, now: datetime) -> Iterator[Row]:
    by_id = {
        job.pk: job for job in jobs.values_list("pk", "team_id", "gpus", "attempt_count", "finished_at", named=True)
    }
    if not by_id:
        return
    attempts = list(
        Attempt.objects.filter(job__in=_array(by_id, "varchar")).values_list(
            *("pk", "job_id", "number", "pool_id", "cause", "running_at", "kept_until", "ended_at"),
            *("stopping_at", "replicas_kept_until"),
            *("allocation_id", "allocation__gpu_type", "allocation__price", "allocation__ended_at"),
            named=True,
        )
    )

    def days_between(since: datetime, until: datetime) -> Iterator[tuple[date, datetime, datetime]]:
        for day in days.each(max(days.day_of(since), first), min(days.day_of(min(until, now)), last)):
            yield day, days.start_of(day), min(days.start_of(day + days.DAY), now)

    charges, measured = _charges([attempt.allocation_id for attempt in attempts]), _measured(by_id, first, last)
    started = startups([attempt.pk for attempt in attempts if attempt.running_at])
    for attempt in attempts:
        if not (billed := charges.get(attempt.allocation_id)):
            continue
        job, price, released_at = by_id[attempt.job_id], float(attempt.allocation__price), attempt.allocation__ended_at
        is_followed = attempt.number < job.attempt_count or bool(attempt.ended_at and not job.finished_at)
        running_at = running_since(attempt.running_at, started.get(attempt.pk), billed)
        failed_at = attempt.stopping_at if attempt.replicas_kept_until else None
        run = Run(attempt.cause, is_followed, running_at, attempt.kept_until, released_at, billed, failed_at)
        for day, start, end in days_between(min(charge.start for charge in billed), released_at or now):
            if attempt.allocation__gpu_type:
                used, idle = measured.get((attempt.pk, day), (0, 0))
                amounts, has_evidence = gpu_hours.divide(run, start, end, used, idle, price), bool(run.kept_until)
                yield Row(amounts, day, job.pk, job.team_id, attempt.pool_id, run.cause, is_followed, has_evidence)
            else:
                yield Row(Amounts(cost=run.hours(start, end) * price), day, job.pk, job.team_id, attempt.pool_id)

    of_job = defaultdict(list)
    for attempt in attempts:
        of_job[attempt.job_id].append(attempt)
    for job_id, events in _events([job.pk for job in by_id.values() if job.gpus]).items():
        job = by_id[job_id]
        for since, until in gpu_hours.waits(events, now):
            # A wait belongs to the pool in which it ended.
            pool_id = next((a.pool_id for a in of_job[job_id] if not a.ended_at or a.ended_at > since), None)
            for day, start, end in days_between(since, until):
                hours = (min(until, end) - max(since, start)) / timedelta(hours=1)
                yield Row(Amounts(waiting=job.gpus * hours), day, job_id, job.team_id, pool_id)


def _charges(allocation_ids: Collection[int]) -> dict[int, list[Billed]]:
    """A gang's pods are bound and end within a few seconds, so most of their rows merge."""
    charges = Charge.objects.filter(allocation__in=_array(allocation_ids, "bigint"))
    rows = charges.values_list("allocation", "started_at", "ended_at")
    found = defaultdict(list)
    for allocation_id, *charge in rows.annotate(Sum("quantity"), Sum("gpus")):
        found[allocation_id].append(Billed(*charge))
    return found


def _measured(job_ids: Collection[str], first: date, last: date) -> dict[tuple[int, date], tuple[float, float]]:
    rows = GpuTime.objects.filter(attempt__job__in=_array(job_ids, "varchar"), day__range=(first, last))
    return {(pk, day): (used, idle) for pk, day, used, idle in rows.values_list("attempt", "day", "used", "idle")}


def _events(job_ids: Collection[str]) -> dict[str, list[tuple[datetime, str, str]]]:
    found = defaultdict(list)
    events = Event.objects.filter(job__in=_array(job_ids, "varchar"))
    for job_id, at, state, code in events.values_list("job", "at", "state", "code"):
        found[job_id].append((at, state, code))
    return found


def _array(ids: Iterable[str | int], of_type: str) -> RawSQL:
    """One parameter. Django takes longer to prepare each member of a list than PostgreSQL takes to find its row."""
    return RawSQL(f"SELECT unnest(%s::{of_type}[])", [list(ids)])


def _accepting(jobs: QuerySet[Job], pool: Pool) -> set[str]:
    """Those that accept the pool's GPU type and cluster."""

    def allows(names: list[str] | None, name: str | None) -> bool:
        return name is not None and (not names or name in map(str.lower, names))

    rows = jobs.values_list("pk", "demand__gpu_types", "demand__clusters")
    return {
        pk for pk, types, clusters in rows if allows(types, pool.gpu_type_id) and allows(clusters, pool.cluster.name)
    }
