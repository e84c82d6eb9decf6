"""The usage pages: what was billed, and where the GPU-hours went."""

from collections import defaultdict
from collections.abc import Callable
from datetime import date, timedelta
from decimal import Decimal
from typing import Any

from django import forms
from django.contrib.auth.decorators import login_required
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils import timezone
from django.views.decorators.http import require_safe

from jobs.accounting import efficiency, goodput
from jobs.coordination import heavy
from jobs.models import Pool
from jobs.web import access
from jobs.web.bars import BarChart, Stack, bar_chart
from quotas import budgets, days, usage
from quotas.models import Team
from slipway.efficiency import NodePart, format_hours
from slipway.goodput import Part

_SPLITS = {"member": "Member", "team": "Team", "gpu_type": "GPU type", "cluster": "Cluster"}
_COLOURS = 10  # of `.series-N` in the style sheet


class PeriodForm(forms.Form):
    first = forms.DateField()
    last = forms.DateField()


class ReportForm(PeriodForm):
    by = forms.ChoiceField(choices=_SPLITS.items())


@login_required
@require_safe
def usage_page(request: HttpRequest) -> HttpResponse:
    teams, form = access.teams_for(request), ReportForm(_parameters(request, by="member"))
    return _page(request, "usage/billed.html", form, lambda **chosen: _billed(teams, **chosen), splits=_SPLITS)


@login_required
@require_safe
def efficiency_page(request: HttpRequest) -> HttpResponse:
    team = access.team_for(request, slug) if (slug := request.GET.get("team")) else None
    pools = Pool.objects.select_related("cluster").only("name", "cluster__name") if request.user.is_superuser else ()

    def report(first: date, last: date) -> dict[str, Any]:
        found = efficiency.report(request.user, first, last, timezone.now(), team, request.GET.get("pool", ""))
        return _efficiency(found)

    return _page(request, "usage/efficiency.html", PeriodForm(_parameters(request)), report, pools=pools)


def _parameters(request: HttpRequest, **more: str) -> dict[str, str]:
    today = timezone.localdate()
    defaults = {"first": str(today - timedelta(days=29)), "last": str(today), **more}
    return {name: request.GET.get(name) or value for name, value in defaults.items()}


def _page(
    request: HttpRequest, template: str, form: forms.Form, report: Callable[..., dict[str, Any]], **context: Any
) -> HttpResponse:
    if form.is_valid():
        heavy.defer_long_report(form.cleaned_data["first"], form.cleaned_data["last"])
    try:
        context |= report(**form.cleaned_data) if form.is_valid() else {}
    except usage.UsageError as error:
        form.add_error(None, str(error))
    return render(request, template, context | {"form": form, "teams": Team.objects.visible_to(request.user)})


def _billed(teams: list[Team], first: date, last: date, by: str) -> dict[str, Any]:
    daily = usage.report(teams, first, last, ["day", by])
    totals = sorted(usage.summed(daily, by), key=lambda row: (-row.gpu_hours, -row.cost))
    names = [getattr(row, by) or "No GPUs" for row in totals]
    places = {getattr(row, by): min(place, _COLOURS - 1) for place, row in enumerate(totals)}
    labels = names if len(names) <= _COLOURS else [*names[: _COLOURS - 1], "all others"]

    def chart(title: str, amount: str, spell: Callable[[float], str]) -> BarChart:
        sums: list[defaultdict[Any, float]] = [defaultdict(float) for _ in labels]
        for row in daily:
            sums[places[getattr(row, by)]][row.day] += float(getattr(row, amount))
        stacks = [Stack(label, f"series-{place}", sums[place]) for place, label in enumerate(labels)]
        return bar_chart(title, stacks, list(days.each(first, last)), spell)

    return {
        "split": _SPLITS[by],
        "rows": list(zip(names, totals, strict=True)),
        "gpu_hours": sum(row.gpu_hours for row in totals),
        "cost": sum(row.cost for row in totals),
        "goodput": goodput.of_teams(teams, first, last),
        "parts": list(Part),
        "charts": [
            chart("GPU-hours", "gpu_hours", format_hours),
            chart("Cost", "cost", lambda amount: budgets.money(Decimal(amount))),
        ],
    }


def _efficiency(found: efficiency.Efficiency) -> dict[str, Any]:
    by_day = found.days.items()
    stacks = [Stack(p.label, f"is-{p}", {day: each.parts[p] for day, each in by_day}) for p in found.whole.parts]
    waiting = Stack("Waiting", "is-waiting", {day: each.waiting_gpu_hours for day, each in by_day})
    unseen = {day: each.unseen_hours for day, each in by_day}
    return {
        "found": found,
        "node_parts": list(NodePart),
        "chart": bar_chart("GPU-hours", stacks, list(found.days), format_hours, unseen),
        "waiting_chart": bar_chart("Waiting demand, in GPU-hours", [waiting], list(found.days), format_hours),
    }
