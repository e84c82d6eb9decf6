"""The submit form, with its preview, its exports and saving it as a template."""

import hashlib
import json
from functools import partial
from secrets import token_hex
from typing import Any

from django.conf import settings
from django.contrib import messages
from django.contrib.auth.decorators import login_required
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render
from django.utils import timezone
from django.views.decorators.http import require_http_methods, require_POST, require_safe

from jobs.code.reading import files_removed
from jobs.examples import runnable_examples
from jobs.models import Job, Template
from jobs.submission import submitting, sweeps
from jobs.submission.code import code_problems
from jobs.submission.preview import preview as preview_of
from jobs.web import access
from jobs.web.answers import go_to
from jobs.web.exports import exports
from jobs.web.job_lists import rows
from jobs.web.spec_form import SpecForm, is_sweep
from quotas import budgets, ledger
from quotas.models import Team, Viewer
from slipway.spec import Problem, SpecError, limits, parse_spec
from slipway.spec.problems import refuse


@login_required
@access.rate_limited
@require_http_methods(["GET", "HEAD", "POST"])
def submit(request: HttpRequest) -> HttpResponse:
    if request.method != "POST":
        return form_page(request, SpecForm.of(_initial_spec(request)))
    form = SpecForm(request.POST)
    try:
        document = form.document(partial(_check, request.user))
        # Sending the same form twice, as by a double click, makes one job.
        key = hashlib.sha256(json.dumps([request.POST.get("nonce") or token_hex(), form.texts]).encode()).hexdigest()
        made = (sweeps.submit if is_sweep(document) else submitting.submit)(document, request.user, key)
    except SpecError as error:
        form.add_problems(error.problems)
        return form_page(request, form)
    return go_to(request, made.get_absolute_url())


@login_required
@require_safe
def new_session(request: HttpRequest) -> HttpResponse:
    return form_page(request, SpecForm.of(submitting.session_defaults()))


@login_required
@access.rate_limited
@require_POST
def preview(request: HttpRequest) -> HttpResponse:
    # The preview depends on neither name nor image, so it works before they are filled in.
    placeholders = {"name": "Preview", "image": settings.SLIPWAY_EXAMPLE_IMAGE}
    form = SpecForm(
        request.POST.dict() | {key: text for key, text in placeholders.items() if not request.POST.get(key)}
    )
    try:
        context = _preview(form.document(partial(_check, request.user)), request.user)
    except SpecError as error:
        form.add_problems(error.problems)
        context = {}
    return render(request, "submit/preview.html", context | {"form": form})


@login_required
@access.rate_limited
@require_POST
def export(request: HttpRequest) -> HttpResponse:
    form, kind, text = SpecForm(request.POST), request.GET.get("as", ""), ""
    try:
        texts = exports(form.document())
        text = texts.get(kind, texts["YAML"])
    except SpecError as error:
        form.add_problems(error.problems)
    return render(request, "submit/aside.html", {"form": form, "kind": kind, "text": text})


@login_required
@access.rate_limited
@require_POST
def save_template(request: HttpRequest) -> HttpResponse:
    form, saved = SpecForm(request.POST), None
    try:
        if is_sweep(document := form.document()):
            raise SpecError([Problem("sweep.values", "A template holds one job. Empty the sweep's fields first.")])
        spec = parse_spec(document)
        team, bundle = submitting.team_for(spec, request.user), submitting.bundle_of(spec)
        refuse(code_problems(team, spec))
        with transaction.atomic():
            submitting.store_bundles([bundle] if bundle else [])
            fields = {"spec": spec.to_data(files=False) | {"team": team.slug}, "bundle": bundle}
            saved, is_new = Template.objects.get_or_create(team=team, name=spec.name, defaults=fields)
            if not is_new and (saved.spec, saved.bundle) != (fields["spec"], bundle):
                message = (
                    f"{team} has another template of this name. Rename this one, or delete that on the team's page."
                )
                raise SpecError([Problem("name", message)])
    except SpecError as error:
        form.add_problems(error.problems)
    return render(request, "submit/aside.html", {"form": form, "saved": saved})


def form_page(request: HttpRequest, form: SpecForm, **extra: Any) -> HttpResponse:
    teams = [team.slug for team in Team.objects.visible_to(request.user)]
    earlier = rows(Job.objects.visible_to(request.user).filter(owner=request.user.pk).order_by("-created_at"), 8)
    if earlier and not form.texts["team"]:
        form.texts["team"] = earlier[0].team.slug
    if named := form.texts["team"]:
        choices = list(dict.fromkeys([*teams, named]))
    else:
        choices = teams if len(teams) == 1 else ["", *teams]
    context = {
        "form": form,
        "nonce": request.POST.get("nonce") or token_hex(16),
        "draft": request.POST.get("draft") or request.get_full_path(),
        "teams": teams,
        "team_choices": choices,
        "limits": limits,
        "code_limit": settings.SLIPWAY_CODE_LIMIT,
        "code_max_files": settings.SLIPWAY_CODE_MAX_FILES,
        "examples": runnable_examples().values(),
        "templates": Template.objects.filter(team__slug__in=teams).select_related("team").defer("spec"),
        "earlier": earlier,
    }
    return render(request, "submit/page.html", context | extra)


def _check(user: Viewer, document: dict[str, Any]) -> None:
    if is_sweep(document):
        sweeps.draft(sweeps.parse(document, user), user)
    else:
        submitting.draft(submitting.parse(document, user), user)


def _initial_spec(request: HttpRequest) -> dict[str, Any]:
    if example := runnable_examples().get(request.GET.get("example", "")):
        return parse_spec(example.spec(example.image)).to_data()
    if job_id := request.GET.get("from"):
        if (job := access.job_for(request, job_id)).files_removed_at:
            messages.error(request, f"{files_removed(job)} Add them again before you submit.")
        return submitting.spec_of(job)
    if template_id := request.GET.get("template"):
        templates = Template.objects.filter(team__in=Team.objects.visible_to(request.user))
        return submitting.spec_of(get_object_or_404(templates, pk=access.number(template_id)))
    return {"roles": {"worker": {"replicas": 1, "gpus": 1}}}


def _preview(document: dict[str, Any], user: Viewer) -> dict[str, Any]:
    sweep = sweeps.parse(document, user) if is_sweep(document) else None
    found, now = preview_of(sweep.specs[0].to_data() if sweep else document, user), timezone.now()
    team, gpu_type = found.job.team, found.forecast.gpu_type
    return {
        "preview": found,
        "forecast": found.forecast,
        "count": sweep and (sweep.count or len(sweep.specs)),
        "quota_status": next((row for row in ledger.quota_statuses([team], now) if row.gpu_type == gpu_type), None),
        "budgets": [row for row in budgets.budgets_of([team], now) if row.warning and row.gpu_type in (None, gpu_type)],
    }
