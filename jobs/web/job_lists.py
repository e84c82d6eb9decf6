"""Lists of jobs. None counts or skips rows, so a page costs the same among a million finished jobs."""

from collections.abc import Iterable
from datetime import timedelta
from typing import Any

from django.contrib.auth.decorators import login_required
from django.db.models import F, Q, QuerySet, Sum, Value
from django.db.models.functions import Coalesce
from django.http import HttpRequest
from django.http.response import HttpResponseBase
from django.utils import timezone
from django.views.decorators.http import require_safe

from jobs.metrics import curves
from jobs.models import Attempt, Job
from jobs.models.clusters import STALE_AFTER
from jobs.models.filters import JobFilter
from jobs.web import access, live
from quotas import ledger
from quotas.models import Team
from slipway.states import ACTIVE, State
from slipway.text import clip

PAGE = 50
_QUEUE_SHOWN = 200


@login_required
@require_safe
def job_list(request: HttpRequest) -> HttpResponseBase:
    teams = list(Team.objects.visible_to(request.user))
    query = request.GET.copy()
    query.setlist("state", [state for state in query.getlist("state") if state])
    for name in ("live", "cursor", "after"):
        query.pop(name, None)
    visible = Job.objects.visible_to(request.user)
    found = JobFilter(query, visible, request=request)
    oldest_first = query.get("order") == "oldest"
    metric = clip(query.get("metric", "").strip(), 100)
    after = clip(request.GET.get("after", ""))
    last_seen = visible.filter(pk=after).only("created_at").first() if after else None

    def table() -> dict[str, Any]:
        jobs = rows(_after(found.qs, last_seen, oldest_first), PAGE + 1) if found.is_valid() else []
        values, ran = curves.last_values(jobs, metric) if metric else {}, _run_times(jobs)
        return {
            "jobs": jobs[:PAGE],
            "rows": [(job, values.get(job.pk), ran.get(job.pk)) for job in jobs[:PAGE]],
            "metric": metric,
            "stale": stale_ids(jobs),
            "problems": found.errors,
            "query": query.urlencode(),
            "is_filtered": any(value for name, value in query.items() if name not in ("order", "metric")),
            "is_first": last_seen is None,
            "last": jobs[PAGE - 1].pk if len(jobs) > PAGE else None,
        }

    regions = live.Regions({"job-table": "jobs/table.html"}, table, live.team_channels(teams))
    context = {"teams": teams, "states": list(State), "filters": query, "tags": ", ".join(query.getlist("tag"))}
    min_interval = 3 if query.get("search") else 0.5  # a search that finds little reads many rows
    team_ids = [team.pk for team in teams]
    return live.page(
        request, "jobs/list.html", regions, teams=team_ids, context=context.copy, min_interval=min_interval
    )


@login_required
@require_safe
def queue(request: HttpRequest) -> HttpResponseBase:
    teams = access.teams_for(request)
    jobs = Job.objects.filter(team__in=teams)

    def lines() -> dict[str, Any]:
        waiting = rows(queued_in_order(jobs), _QUEUE_SHOWN + 1)
        active = rows(jobs.filter(state__in=ACTIVE).order_by("created_at"), _QUEUE_SHOWN)
        return {
            "lines": _by_line(waiting[:_QUEUE_SHOWN]),
            "more_wait": len(waiting) > _QUEUE_SHOWN,
            "active": active,
            "stale": stale_ids(active),
            "quota_statuses": ledger.quota_statuses(teams, timezone.now()),
        }

    regions = live.Regions({"queue": "jobs/queue_lines.html"}, lines, live.team_channels(teams))
    context = {"teams": Team.objects.visible_to(request.user)}
    return live.page(request, "jobs/queue.html", regions, teams=[team.pk for team in teams], context=context.copy)


def rows(jobs: QuerySet[Job], most: int) -> list[Job]:
    return list(jobs.select_related("team", "owner").defer("spec", "original_spec", "demand")[:most])


def queued_in_order(jobs: QuerySet[Job]) -> QuerySet[Job]:
    return jobs.filter(state=State.QUEUED).order_by(F("place").asc(nulls_last=True), "created_at")


def stale_ids(jobs: Iterable[Job]) -> set[str]:
    attempts = Attempt.objects.filter(job__in=[job.pk for job in jobs if job.state in ACTIVE], ended_at=None)
    return set(attempts.exclude(pool__cluster__seen_at__gt=timezone.now() - STALE_AFTER).values_list("job", flat=True))


def _run_times(jobs: Iterable[Job]) -> dict[str, timedelta]:
    """Each `Job.run_time`, without loading the attempts."""
    ran = Attempt.objects.filter(job__in=[job.pk for job in jobs], running_at__isnull=False).values_list("job")
    return dict(ran.annotate(time=Sum(Coalesce("stopping_at", Value(timezone.now())) - F("running_at"))))


def _by_line(jobs: list[Job]) -> list[tuple[str | None, list[Job]]]:
    """GPU types by name, then jobs without GPUs, then under None those that are not yet in line."""
    lines: dict[str | None, list[Job]] = {}
    for job in sorted(jobs, key=lambda job: (job.place is None, not job.line, job.line)):
        lines.setdefault(job.line if job.place else None, []).append(job)
    return list(lines.items())


def _after(jobs: QuerySet[Job], last: Job | None, oldest_first: bool) -> QuerySet[Job]:
    """The jobs of a sweep may share their creation time, so the id breaks ties."""
    sign, beyond = ("", "gt") if oldest_first else ("-", "lt")
    jobs = jobs.order_by(f"{sign}created_at", f"{sign}pk")
    if not last:
        return jobs
    at = last.created_at
    return jobs.filter(~Q(created_at=at) | Q(**{f"pk__{beyond}": last.pk}), **{f"created_at__{beyond}e": at})
