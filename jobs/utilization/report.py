"""An attempt's utilisation, as the pages and the API show it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from django.db.models import F, FloatField, Max, Q, QuerySet, Sum
from django.utils import timezone

from jobs.coordination import heavy
from jobs.models import Attempt, GpuTime, IdleFlag, Job, Prometheus, Reading, Replica, Sample
from jobs.utilization import storing
from jobs.utilization.hints import FEWEST_READINGS, Hint, RoleUse, hints_for
from jobs.utilization.idle import LONGEST_GAP
from slipway.states import ReplicaState, State
from slipway.utilization import Source

_MAX_LIGHT_REPLICAS = 16
_MEANS, _PEAKS = ("gpu", "cpu"), ("busy_gpus", "gpu_memory", "memory")


@dataclass(frozen=True)
class ReplicaUse:
    replica: Replica
    latest: Reading | None  # none once it is out of date
    overall: dict[str, Any]  # the means and the peaks of its samples
    readings: int
    gpu_memory_total: int | None
    problem: str

    @property
    def cpu_requested(self) -> float:
        return self.replica.cpu / 1000


@dataclass(frozen=True)
class Utilization:
    attempt: Attempt | None = None
    source: Source | None = None
    note: str = ""
    idle: IdleFlag | None = None
    replicas: tuple[ReplicaUse, ...] = ()
    hints: tuple[Hint, ...] = ()

    @property
    def is_running(self) -> bool:
        return bool(self.attempt and self.attempt.state == State.RUNNING)


def attempts_that_ran(job: Job) -> QuerySet[Attempt]:
    return Attempt.objects.with_pool().select_related("idle_flag").filter(job=job, running_at__isnull=False)


def of_attempt(attempt: Attempt | None) -> Utilization:
    if not attempt:
        return Utilization()
    heavy.defer_reading_if(lambda: attempt.replicas.count() > _MAX_LIGHT_REPLICAS)
    cluster = attempt.pool.cluster
    note = Prometheus.objects.filter(cluster=cluster).values_list("note", flat=True).first()
    source = Source.PROMETHEUS if note is not None else Source.EXEC if cluster.sample_by_exec else None
    overall = Sample.objects.filter(replica__attempt=attempt).values("replica")
    overall = overall.annotate(count=Sum("readings"), **{f"overall_{name}": _overall(name) for name in _MEANS + _PEAKS})
    by_replica = {row["replica"]: row for row in overall}
    replicas = tuple(
        _replica_use(replica, by_replica.get(replica.pk, {}))
        for replica in attempt.replicas.select_related("reading").defer("log_cursor")
    )
    return Utilization(attempt, source, note or "", idle_flag(attempt), replicas, tuple(_hints(replicas)))


def idle_flag(attempt: Attempt) -> IdleFlag | None:
    return getattr(attempt, "idle_flag", None) if attempt.state == State.RUNNING else None


def idle_gpu_hours(job: Job) -> float:
    """That were measured, in all of its attempts."""
    return GpuTime.objects.filter(attempt__job=job).aggregate(hours=Sum("idle"))["hours"] or 0


def current(replica: Replica) -> Reading | None:
    return storing.latest(replica, timezone.now() - LONGEST_GAP) if replica.state == ReplicaState.RUNNING else None


def current_gpu_use(replicas: Iterable[Replica]) -> float | None:
    """In percent, over those whose use is known."""
    known = {each: now.gpu for each in replicas if (now := current(each)) and now.gpu is not None}
    return fmean(known.values(), [replica.gpus for replica in known]) if known else None


def samples(replicas: Iterable[Replica]) -> dict[int, list[dict[str, Any]]]:
    """By replica, the oldest first."""
    found = defaultdict(list)
    for row in (
        Sample.objects.filter(replica__in=replicas).order_by("at").values("replica", "seconds", *storing.FIGURES)
    ):
        found[row["replica"]].append({name: value for name, value in row.items() if name != "replica"})
    return found


def _overall(name: str) -> Any:
    if name in _PEAKS:
        return Max(name)
    known = Q(**{f"{name}__isnull": False})
    return Sum(F(name) * F("readings"), output_field=FloatField()) / Sum("readings", filter=known)


def _replica_use(replica: Replica, row: Any) -> ReplicaUse:
    last, overall = storing.latest(replica) or Reading(), {name: row.get(f"overall_{name}") for name in _MEANS + _PEAKS}
    # An exec fails when its container ends, which says nothing about the figures before.
    is_explained = replica.state == ReplicaState.RUNNING or overall["gpu" if replica.gpus else "memory"] is None
    problem = last.problem if is_explained else ""
    return ReplicaUse(replica, current(replica), overall, row.get("count", 0), last.gpu_memory_total, problem)


def _hints(replicas: Iterable[ReplicaUse]) -> Iterator[Hint]:
    by_role = defaultdict(list)
    for use in replicas:
        by_role[use.replica.role].append(use)
    for role, uses in by_role.items():
        if max(use.readings for use in uses) < FEWEST_READINGS:
            continue
        figures: dict[str, Any] = {}
        for name in _MEANS + _PEAKS:
            known = [use.overall[name] for use in uses if use.overall[name] is not None]
            figures[name] = None if not known else fmean(known) if name in _MEANS else max(known)
        first, total = uses[0], max(use.gpu_memory_total or 0 for use in uses)
        yield from hints_for(
            RoleUse(role, first.replica.gpus, total, first.cpu_requested, first.replica.memory, **figures)
        )
