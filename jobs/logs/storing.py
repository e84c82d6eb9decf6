"""Stores a replica's log as it is printed, within the cap."""

from dataclasses import asdict

from django.conf import settings
from django.db import transaction
from django.utils import timezone

from jobs import wakeups
from jobs.logs.cursor import Cursor
from jobs.logs.curves import read_points
from jobs.models import Attempt, LogChunk, MetricPoint, Replica
from jobs.spec.units import format_memory

MOST_POINTS = 100_000


class Overtaken(Exception):
    """Another follower has stored more of this log, or it has been closed."""


def cursor_of(replica: Replica) -> Cursor:
    return Cursor(**replica.log_cursor.get("line", {}))


def append(replica: Replica, text: str, cursor: Cursor) -> None:
    """Commits the text together with the cursor, so a crash can neither lose nor double it."""
    offset, known = replica.log_bytes, replica.log_cursor
    kept = known.get("points", 0)
    points, curves = read_points(text, known.get("curves", {})) if kept < MOST_POINTS else ([], {})
    latest = {(point.name, point.step): point.value for point in points}
    progress = {
        "log_cursor": {"line": asdict(cursor), "curves": curves, "points": kept + len(latest)},
        "log_bytes": offset + len(text.encode()),
        "printed_at": timezone.now(),
    }
    with transaction.atomic():
        if not Replica.objects.filter(pk=replica.pk, log_open=True, log_bytes=offset).update(**progress):
            raise Overtaken
        LogChunk.objects.create(replica=replica, offset=offset, text=text)
        MetricPoint.objects.bulk_create(
            [MetricPoint(replica=replica, name=name, step=step, value=value) for (name, step), value in latest.items()],
            update_conflicts=True,
            update_fields=["value"],
            unique_fields=["replica", "name", "step"],
        )
        if offset > settings.SLIPWAY_LOG_LIMIT:
            _drop_the_middle(replica, offset)
        wakeups.publish([f"log:{replica.attempt.job_id}"])
    vars(replica).update(progress)


def _drop_the_middle(replica: Replica, size: int) -> None:
    """The first chunk of the middle stays, to say what has become of the rest."""
    limit = settings.SLIPWAY_LOG_LIMIT
    middle = replica.chunks.filter(offset__gte=limit // 2, offset__lt=size - limit // 2)
    if first := middle.values_list("pk", flat=True).first():
        middle.exclude(pk=first).delete()
        middle.update(text=f"[Slipway: this log passed its cap of {format_memory(limit)}; its middle is left out.]\n")


def close(replica: Replica) -> None:
    Replica.objects.filter(pk=replica.pk).update(log_open=False)
    if Attempt.objects.filter(pk=replica.attempt_id).exclude(cause="").update(next_check_at=timezone.now()):
        wakeups.advance(replica.attempt.pool.cluster_id)
