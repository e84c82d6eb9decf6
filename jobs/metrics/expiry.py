"""Cuts old jobs' curves down to the points from which results, comparisons and sweeps' rankings are read."""

from collections.abc import Collection
from typing import Any

from django.conf import settings
from django.db.models import Exists, OuterRef, QuerySet

from jobs.coordination.locks import try_lock
from jobs.metrics import curves
from jobs.models import Curve, CurveState, Job, MetricPoint
from jobs.storage import purging


def expire() -> None:
    with try_lock("curve retention") as held:
        if held and settings.SLIPWAY_CURVE_RETENTION:
            purging.purge(purging.jobs_past(settings.SLIPWAY_CURVE_RETENTION), "curves_removed_at", _expendable)


def _expendable(job_ids: Collection[str]) -> list[QuerySet[Any]]:
    of_jobs = {"replica__attempt__job__in": job_ids}
    points = MetricPoint.objects.filter(replica=OuterRef("replica"), name=OuterRef("name"))
    return [
        MetricPoint.objects.filter(**of_jobs).exclude(pk__in=curves.key_points(Job(pk=pk) for pk in job_ids)),
        Curve.objects.filter(~Exists(points), **of_jobs),
        CurveState.objects.filter(left_out="", has_skipped=False, **of_jobs),
    ]
