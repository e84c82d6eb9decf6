"""A job's training curves, joined across its attempts."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from django.db import connection
from django.db.models import Max, OuterRef, Subquery

from jobs.coordination import heavy
from jobs.metrics.points import MAX_POINTS
from jobs.models import Attempt, Curve, CurveState, EventCursor, Job, MetricPoint, Replica, Source
from slipway.spec import ROLES

Pair = tuple[float, float]  # a step and its value

POINTS = 500
_MAX_LIGHT_POINTS = 20_000
HINT = (
    "To get curves, print lines such as step=10 loss=0.31, write TensorBoard event files to $SLIPWAY_OUTPUT_DIR with "
    "outputs: true, or give your own patterns under metrics in the spec."
)
KEPT = "Only the first, last, lowest and highest values are kept."

# For each attempt and name, the first replica that has it. Stepping through the index from one name to the next
# reads one row per curve, where DISTINCT would read every point of every replica.
_FIRST_REPLICAS = """
    WITH RECURSIVE curve AS (
        SELECT job_id, number, role, index, replica.id, ''::varchar AS name, 0::float AS step
        FROM jobs_replica replica JOIN jobs_attempt attempt ON attempt.id = attempt_id WHERE job_id = ANY(%s)
        UNION ALL
        SELECT job_id, number, role, index, id, following.name, following.step FROM curve, LATERAL (
            SELECT name, step FROM jobs_metricpoint WHERE replica_id = curve.id AND name > curve.name
            ORDER BY name, step LIMIT 1
        ) following
    )
    SELECT DISTINCT ON (job_id, curve.name, number) job_id, curve.name, curve.id, step, coalesce(source, 'log')
    FROM curve LEFT JOIN jobs_curve ON replica_id = curve.id AND jobs_curve.name = curve.name WHERE curve.name <> ''
    ORDER BY job_id, curve.name, number, source = 'events' IS NOT TRUE, array_position(%s::varchar[], role), index
"""
# One row for each curve: these aggregates over the points of its segments.
_AGGREGATED = """
    SELECT job_id, segment.name, {}
    FROM unnest(%s::varchar[], %s::varchar[], %s::bigint[], %s::float[], %s::float[])
        segment (job_id, name, replica, first_step, until),
    LATERAL (
        SELECT id, step, value FROM jobs_metricpoint
        WHERE replica_id = segment.replica AND name = segment.name AND step < segment.until ORDER BY step
    ) point
    GROUP BY job_id, segment.name ORDER BY job_id, segment.name
"""
_ALL_POINTS = "array_agg(step ORDER BY step), array_agg(value ORDER BY step)"
_SUMMARY = """max(ARRAY[step, value]),
    min(value) FILTER (WHERE abs(value) < 'Infinity'), max(value) FILTER (WHERE abs(value) < 'Infinity')"""
# The last, the lowest and the highest, and the first of each segment, which says where the one before it ends.
_KEY_POINTS = """(array_agg(id ORDER BY step DESC))[1],
    (array_agg(id ORDER BY value, step) FILTER (WHERE abs(value) < 'Infinity'))[1],
    (array_agg(id ORDER BY value DESC, step) FILTER (WHERE abs(value) < 'Infinity'))[1],
    array_agg(id) FILTER (WHERE step = segment.first_step)"""


@dataclass(frozen=True)
class Series:
    name: str
    points: list[Pair]
    source: Source = Source.LOG

    @property
    def last(self) -> float:
        return self.points[-1][1]


@dataclass(frozen=True)
class Summary:
    last_step: float
    last: float
    lowest: float | None  # of its finite values
    highest: float | None

    def best(self, goal: str) -> float | None:
        return self.lowest if goal == "min" else self.highest


@dataclass
class _Segment:
    """One attempt's part of a curve."""

    replica: int
    first_step: float
    source: Source
    until: float = math.inf  # the step from which a later attempt has replaced it


_Segments = dict[str, dict[str, list[_Segment]]]  # by job id and name, in the order of the attempts


def json_number(value: float) -> float | str:
    """JSON has no NaN or infinity. JavaScript's Number() and Python's float() both read these words."""
    if math.isfinite(value):
        return value
    return "NaN" if math.isnan(value) else "Infinity" if value > 0 else "-Infinity"


def series(job: Job, names: Collection[str] = (), max_points: int = POINTS) -> list[Series]:
    """All of the job's curves, or those named."""
    return series_of([job], names, max_points).get(job.pk, [])


def series_of(jobs: Iterable[Job], names: Collection[str] = (), max_points: int = POINTS) -> dict[str, list[Series]]:
    """By job id. A job that has printed none of them is left out."""
    segments, found = _segments(jobs, names), defaultdict(list)
    for job_id, name, steps, values in _aggregated(segments, _ALL_POINTS):
        points = downsample(steps, values, max_points)
        found[job_id].append(Series(name, points, segments[job_id][name][-1].source))
    return dict(found)


def summaries(jobs: Iterable[Job], names: Collection[str] = ()) -> dict[str, dict[str, Summary]]:
    """By job id and name, in two queries."""
    found: dict[str, dict[str, Summary]] = defaultdict(dict)
    for job_id, name, (last_step, last), lowest, highest in _aggregated(_segments(jobs, names), _SUMMARY):
        found[job_id][name] = Summary(last_step, last, lowest, highest)
    return dict(found)


def key_points(jobs: Iterable[Job]) -> list[int]:
    """The ids of the points with which alone `summaries` and `last_values` give the same answers."""
    rows = _aggregated(_segments(jobs), _KEY_POINTS)
    return [pk for _, _, *extremes, firsts in rows for pk in (*extremes, *firsts) if pk]


def names_of(jobs: Iterable[Job]) -> list[str]:
    return sorted({name for curves in _segments(jobs).values() for name in curves})


def last_values(jobs: Iterable[Job], name: str) -> dict[str, float]:
    """By job id, in two queries. It reads one point of each job, where `summaries` reads all."""
    latest = {curves[name][-1].replica: job_id for job_id, curves in _segments(jobs, [name]).items()}
    ends = MetricPoint.objects.filter(replica=OuterRef("pk"), name=name).order_by("-step").values("value")[:1]
    rows = Replica.objects.filter(pk__in=latest).annotate(last=Subquery(ends)).values_list("pk", "last")
    return {latest[replica]: value for replica, value in rows}


def shown_replicas(job_id: str) -> set[int]:
    """Those from which a part of some curve is taken."""
    return {part.replica for parts in _segments([Job(pk=job_id)]).get(job_id, {}).values() for part in parts}


def last_steps_before(attempt: Attempt) -> dict[str, float]:
    """By name, where the earlier attempts of its job left each curve."""
    replicas = Replica.objects.filter(attempt__job=attempt.job_id, attempt__number__lt=attempt.number)
    earlier, curves = set(replicas.values_list("pk", flat=True)), _segments([attempt.job]).get(attempt.job_id, {})
    latest = {name: part.replica for name, parts in curves.items() for part in parts if part.replica in earlier}
    points = MetricPoint.objects.filter(replica__in=set(latest.values()))
    ends = points.values_list("replica", "name").annotate(Max("step"))
    return {name: step for replica, name, step in ends if latest.get(name) == replica}


def notes(job: Job) -> list[str]:
    """What the caps and expiry have left out."""
    told, states = [], CurveState.objects.filter(replica__attempt__job=job)
    if job.curves_removed_at and names_of([job]):
        told.append(f"The job's curves expired on {job.curves_removed_at:%Y-%m-%d}. {KEPT}")
    if name := states.exclude(left_out="").values_list("left_out", flat=True).first():
        told.append(
            f"The job has more names than the cap on curves allows, so some are left out, such as {name}. "
            "A name in the spec's metrics is always kept."
        )
    if states.filter(has_skipped=True).exists():
        told.append("A part of the log could not be parsed, so the curves lack its points.")
    if not job.curves_removed_at and Curve.objects.filter(replica__attempt__job=job, is_thinned=True).exists():
        told.append(f"Curves of over {MAX_POINTS:,} points are thinned. They keep their extremes and latest values.")
    for note, due_at in EventCursor.objects.filter(job=job).exclude(offsets={}, note="").values_list("note", "due_at"):
        told += [note] if note else []
        told += ["The last points of its event files are still being read."] if due_at and job.is_finished else []
    return told


def downsample(steps: Sequence[float], values: Sequence[float], max_points: int) -> list[Pair]:
    """Keeps both ends and, from each bucket, the lowest point, the highest, and the first NaN or infinity."""
    if len(values) <= max_points:
        return list(zip(steps, values, strict=True))
    kept = {0, len(values) - 1}
    size = math.ceil(len(values) / max((max_points - 2) // 3, 1))
    for start in range(0, len(values), size):
        bucket = values[start : start + size]
        if finite := list(filter(math.isfinite, bucket)):
            kept.update((start + bucket.index(min(finite)), start + bucket.index(max(finite))))
        if len(finite) < len(bucket):
            kept.add(start + list(map(math.isfinite, bucket)).index(False))
    return [(steps[index], values[index]) for index in sorted(kept)]


def _segments(jobs: Iterable[Job], names: Collection[str] = ()) -> _Segments:
    found: _Segments = defaultdict(lambda: defaultdict(list))
    with connection.cursor() as cursor:
        cursor.execute(_FIRST_REPLICAS, [[job.pk for job in jobs], list(ROLES)])
        for job_id, name, replica, step, source in cursor.fetchall():
            if not names or name in names:
                found[job_id][name].append(_Segment(replica, step, Source(source)))
    return {job_id: {name: _joined(parts) for name, parts in curves.items()} for job_id, curves in found.items()}


def _joined(segments: list[_Segment]) -> list[_Segment]:
    """Event files win over logs. An attempt that goes back to a checkpoint replaces the curve from there on."""
    segments = [segment for segment in segments if segment.source == Source.EVENTS] or segments
    for later, earlier in pairwise(reversed(segments)):
        earlier.until = min(later.first_step, later.until)
    return segments


def _has_many_points(replicas: list[int], names: list[str]) -> bool:
    return MetricPoint.objects.filter(replica__in=set(replicas), name__in=set(names))[_MAX_LIGHT_POINTS:].exists()


def _aggregated(segments: _Segments, aggregates: str) -> Iterator[tuple[Any, ...]]:
    rows = [
        (job_id, name, segment.replica, segment.first_step, segment.until)
        for job_id, curves in segments.items()
        for name, parts in curves.items()
        for segment in parts
    ]
    if rows:
        columns = list(map(list, zip(*rows, strict=True)))
        heavy.defer_reading_if(lambda: _has_many_points(replicas=columns[2], names=columns[1]))
        with connection.cursor() as cursor:
            cursor.execute(_AGGREGATED.format(aggregates), columns)
            yield from iter(cursor.fetchone, None)  # so that one curve at a time becomes Python objects
