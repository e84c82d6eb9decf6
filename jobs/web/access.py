"""Looks up the objects that a request names. Another team's object gives a 404."""

from collections.abc import Callable
from functools import wraps

from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render

from jobs.coordination import throttling
from jobs.models import Job
from quotas.models import Team
from slipway.text import clip


def job_for(request: HttpRequest, job_id: str) -> Job:
    return get_object_or_404(Job.objects.visible_to(request.user).select_related("team"), pk=clip(job_id))


def team_for(request: HttpRequest, slug: str) -> Team:
    return get_object_or_404(Team.objects.visible_to(request.user), slug=clip(slug))


def teams_for(request: HttpRequest) -> list[Team]:
    """The one that `?team=` names, or all that the viewer can see."""
    slug = request.GET.get("team")
    return [team_for(request, slug)] if slug else list(Team.objects.visible_to(request.user))


def rate_limited(view: Callable[[HttpRequest], HttpResponse]) -> Callable[[HttpRequest], HttpResponse]:
    """For the views that read a spec, which is costly."""

    @wraps(view)
    def limited(request: HttpRequest) -> HttpResponse:
        if request.method == "POST" and (wait := throttling.count(request.user)):
            response = render(
                request, "try_again.html", {"status": 429, "cause": throttling.describe_limit()}, status=429
            )
            response["Retry-After"] = wait
            return response
        return view(request)

    return limited


def number(text: str | None) -> int:
    """Returns 0 if the text is missing or is not a whole number."""
    return int(text) if text and text.isascii() and text.isdigit() and len(text) < 19 else 0
