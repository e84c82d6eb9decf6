"""A job's pages: one for each tab, all with the same heading, status and sidebar."""

from secrets import token_hex
from typing import Any

from django.contrib.auth.decorators import login_required
from django.http import HttpRequest, HttpResponse
from django.http.response import HttpResponseBase
from django.shortcuts import render
from django.views.decorators.http import require_safe

from jobs.clusters.connections import team_namespace
from jobs.coordination import heavy
from jobs.gateway import gate
from jobs.logs.search import Search, searched_replicas
from jobs.models import Job
from jobs.reconciler.rendering import manifests
from jobs.web import access, charts, code, live, outputs, ports, stacks, utilization
from jobs.web.job_status import status
from jobs.web.log_view import LogView
from jobs.workloads import redacted
from slipway.spec import SpecError, parse_spec, to_yaml

_SHARED_REGIONS = {f"job-{name}": f"job/{name}.html" for name in ("heading", "status", "tabs", "side")}
_MAX_SHOWN_ENTRIES = 10
_MAX_LIGHT_REPLICAS = 64


@login_required
@require_safe
def overview(request: HttpRequest, job_id: str) -> HttpResponseBase:
    job = access.job_for(request, job_id)
    log, search_text = LogView.from_query(job, request.GET), request.GET.get("q", "")
    search = Search(search_text)

    def log_choices() -> dict[str, Any]:
        attempt, replicas = log.replicas()
        names = [replica.name for replica in replicas]
        return {"log": log, "log_attempt": attempt, "log_replicas": names, "search_text": search_text}

    def found() -> dict[str, Any]:
        replicas = searched_replicas(job.pk, log.replica, log.attempt)
        attempts = {replica.attempt_id for replica in replicas}
        return {"search_text": search_text, "found": search.run(replicas), "names_attempts": len(attempts) > 1}

    channels = {f"log:{job.pk}", f"job:{job.pk}"}
    curves = live.Regions({"job-curves": "job/curves.html"}, lambda: charts.of_job(job), channels)
    matches = live.Regions({"log-found": "job/log_found.html"}, found, channels)
    unfinished = live.Regions({"log-unfinished": "job/log_unfinished.html"}, log.unfinished, channels)
    return _tab_page(
        request,
        job,
        "job/overview.html",
        curves,
        matches if search_text else unfinished,
        regions={"log-choices": "job/log_choices.html"},
        region_context=log_choices,
        context=dict if search_text else lambda: {"page": log.end()},
        feed=None if search_text else log.feed,
    )


@login_required
@require_safe
def earlier_lines(request: HttpRequest, job_id: str) -> HttpResponse:
    log = LogView.from_query(access.job_for(request, job_id), request.GET)
    page = log.before(access.number(request.GET.get("before")), *log.chosen())
    return render(request, "job/log_page.html", {"page": page})


@login_required
@require_safe
def attempts(request: HttpRequest, job_id: str) -> HttpResponseBase:
    job = access.job_for(request, job_id)
    return _tab_page(request, job, "job/attempts.html", regions={"job-attempts": "job/attempt_list.html"})


@login_required
@require_safe
def utilization_tab(request: HttpRequest, job_id: str) -> HttpResponseBase:
    job, attempt = access.job_for(request, job_id), access.number(request.GET.get("attempt"))
    regions = {"job-utilization": "job/utilization_figures.html"}
    figures = live.Regions(regions, lambda: utilization.context(job, attempt), {f"job:{job.pk}"})
    return _tab_page(request, job, "job/utilization.html", figures)


@login_required
@require_safe
def stacks_tab(request: HttpRequest, job_id: str) -> HttpResponseBase:
    job, dump = access.job_for(request, job_id), access.number(request.GET.get("dump"))
    regions = {"stacks-button": "job/stacks_button.html"}
    return _tab_page(request, job, "job/stacks.html", regions=regions, context=lambda: stacks.context(job, dump))


@login_required
@require_safe
def terminal(request: HttpRequest, job_id: str) -> HttpResponseBase:
    job = access.job_for(request, job_id)
    refusal = gate.why_refused(request.user, job)

    def choices() -> dict[str, Any]:
        return {
            "terminal_replicas": gate.running_replicas(job),
            "wanted_replica": request.GET.get("replica"),
            "entries": job.events.filter(code=gate.ENTERED).order_by("-number")[:_MAX_SHOWN_ENTRIES],
        }

    response = _tab_page(
        request,
        job,
        "job/terminal.html",
        regions={"job-entries": "job/entries.html"}
        | ({} if refusal else {"terminal-choices": "job/terminal_choices.html"}),
        region_context=choices,
        context=lambda: {"refusal": refusal},
    )
    # xterm.js writes its colours into <style> elements.
    response.allows_inline_styles = True  # type: ignore[attr-defined]
    return response


@login_required
@require_safe
def spec(request: HttpRequest, job_id: str) -> HttpResponseBase:
    job = access.job_for(request, job_id)
    return _tab_page(request, job, "job/spec.html", context=lambda: _spec(job) | _manifests(job))


@login_required
@require_safe
def code_tab(request: HttpRequest, job_id: str) -> HttpResponseBase:
    job = access.job_for(request, job_id)
    return _tab_page(request, job, "job/code.html", context=lambda: code.context(job, request.GET, request.user))


@login_required
@require_safe
def outputs_tab(request: HttpRequest, job_id: str) -> HttpResponseBase:
    return _tab_page(request, access.job_for(request, job_id), "job/outputs.html")


@login_required
@require_safe
def ports_tab(request: HttpRequest, job_id: str) -> HttpResponseBase:
    job, regions = access.job_for(request, job_id), {"job-ports": "job/port_choices.html"}
    return _tab_page(
        request, job, "job/ports.html", regions=regions, region_context=lambda: ports.context(request, job)
    )


@login_required
@require_safe
def output_list(request: HttpRequest, job_id: str) -> HttpResponse:
    """Loaded after the rest of the tab, since a pod may have to start first."""
    job = access.job_for(request, job_id)
    return render(request, "job/output_list.html", outputs.context(job, request.GET, request.user))


def _tab_page(
    request: HttpRequest,
    job: Job,
    template: str,
    *groups: live.Regions,
    regions: dict[str, str] | None = None,
    region_context: live.GetContext = dict,
    context: live.GetContext = dict,
    feed: live.Feed | None = None,
) -> HttpResponseBase:
    shared = live.Regions(
        _SHARED_REGIONS | (regions or {}),
        lambda: status(job.pk, request.user, request.path) | region_context(),
        {f"job:{job.pk}"},
    )
    return live.page(
        request,
        template,
        shared,
        *groups,
        teams=[job.team_id],
        context=lambda: context() | {"nonce": token_hex(16)},
        feed=feed,
        is_over=lambda: not Job.objects.awaiting_results().filter(pk=job.pk).exists(),
        min_interval=0.2,
    )


def _spec(job: Job) -> dict[str, Any]:
    return {"spec": to_yaml(parse_spec(job.spec).to_data())}  # PostgreSQL has sorted its keys by length


def _manifests(job: Job) -> dict[str, Any]:
    if not (attempt := job.attempts.last()):
        return {"no_manifests": "They are made when the job is placed."}
    replicas = list(attempt.replicas.all())
    heavy.defer_reading_if(lambda: len(replicas) > _MAX_LIGHT_REPLICAS)
    try:
        made = manifests(attempt, replicas, team_namespace(attempt.pool.cluster, job.team.slug))
    except SpecError as error:
        causes = " ".join(problem.message for problem in error.problems)
        return {"no_manifests": f"They can no longer be made. {causes}"}
    return {"manifests": [(f"{one['kind']} {one['metadata']['name']}", to_yaml(one)) for one in redacted(made)]}
