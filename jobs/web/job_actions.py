"""Cancelling, retrying, resizing and changing jobs, taking their stacks, and an admin's access to one."""

from django.contrib import messages
from django.contrib.auth.decorators import login_required
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.template.defaultfilters import pluralize
from django.urls import reverse
from django.utils.http import url_has_allowed_host_and_scheme
from django.views.decorators.http import require_POST

from jobs import lifecycle
from jobs.gateway import gate
from jobs.models import Job
from jobs.stacks import taking
from jobs.submission import submitting, sweeps, updating
from jobs.submission.submitting import Conflict
from jobs.web import access
from jobs.web.answers import field_errors, go_to
from slipway.spec import Problem, SpecError, limits, values
from slipway.text import clip


@login_required
@require_POST
def cancel(request: HttpRequest, job_id: str) -> HttpResponse:
    job = access.job_for(request, job_id).changeable_by(request.user)
    lifecycle.cancel(job, request.user)
    return redirect(job)


@login_required
@require_POST
def retry(request: HttpRequest, job_id: str) -> HttpResponse:
    job = access.job_for(request, job_id)
    try:
        return redirect(submitting.retry(job, request.user, clip(request.POST.get("nonce", ""))))
    except (SpecError, Conflict) as error:
        messages.error(request, f"It cannot be retried as it is. {error}")
        return redirect(job)


@login_required
@require_POST
def resize(request: HttpRequest, job_id: str) -> HttpResponse:
    job = access.job_for(request, job_id).changeable_by(request.user)
    try:
        submitting.resize(job, values.whole(1, limits.MAX_REPLICAS)(request.POST.get("workers", "")), request.user)
    except SpecError as error:
        return field_errors(request, error.problems)
    except (ValueError, Conflict) as error:
        return field_errors(request, [Problem("workers", str(error))])
    return go_to(request, job.get_absolute_url())


@login_required
@require_POST
def update(request: HttpRequest, job_id: str) -> HttpResponse:
    job = access.job_for(request, job_id).changeable_by(request.user)
    # Only what was edited, so that a page which has long been open undoes nobody's change.
    edited = {
        key: request.POST[key]
        for key in ("name", "tags", "priority", "max_runtime")
        if key in request.POST and request.POST[key] != request.POST.get(f"initial-{key}")
    }
    try:
        updating.update(job, edited, request.user)
    except SpecError as error:
        return field_errors(request, error.problems)
    except Conflict as error:
        return field_errors(request, [Problem("max_runtime" if "max_runtime" in edited else "priority", str(error))])
    return go_to(request, job.get_absolute_url())


@login_required
@require_POST
def take_stacks(request: HttpRequest, job_id: str) -> HttpResponse:
    job = access.job_for(request, job_id)
    try:
        taking.take(job, request.user)
    except gate.NotRunning as error:
        messages.error(request, str(error))
    return redirect("job_stacks", job.pk)


@login_required
@require_POST
def grant_access(request: HttpRequest, job_id: str) -> HttpResponse:
    job = access.job_for(request, job_id)
    try:
        gate.grant(request.user, job, request.POST.get("reason", ""))
    except SpecError as error:
        return field_errors(request, error.problems)
    return go_to(request, reverse("job_terminal", args=[job.pk]))


@login_required
@require_POST
def cancel_many(request: HttpRequest) -> HttpResponse:
    selected = Job.objects.visible_to(request.user).filter(pk__in=map(clip, request.POST.getlist("job")))
    jobs = list(selected.unfinished())
    allowed = [job for job in jobs if job.may_be_changed_by(request.user)]
    sweeps.defer_if_many(len(allowed))
    for job in allowed:
        lifecycle.cancel(job, request.user)
    if allowed:
        messages.success(request, f"Cancelled {len(allowed)} job{pluralize(len(allowed))}.")
    if left := len(jobs) - len(allowed):
        messages.error(request, f"Left {left} alone: only its owner or a lead of its team can cancel a job.")
    if not jobs:
        messages.error(request, "Nothing was cancelled: tick jobs that have not ended.")
    back = request.POST.get("next", "")
    return redirect(back if back.startswith("/") and url_has_allowed_host_and_scheme(back, None) else "jobs")
