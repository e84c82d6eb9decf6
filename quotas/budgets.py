"""Monthly budgets, in money or in GPU-hours of one type, and the warnings that are mailed about them."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from decimal import ROUND_DOWN, Decimal

from django.conf import settings
from django.core.mail import send_mail
from django.db import transaction
from django.db.models import Q, QuerySet
from django.utils import timezone

from quotas import days
from quotas.billing import use_between
from quotas.models import BudgetWarning, Charge, Quota, Team
from slipway.prices import with_sign

log = logging.getLogger(__name__)

WARN_AT = 80  # per cent


@dataclass(frozen=True)
class Budget:
    team: Team
    gpu_type: str | None  # None: the budget in money
    used: Decimal
    allowed: Decimal
    resets_on: date

    @property
    def fraction(self) -> float:
        return float(self.used / self.allowed) if self.allowed else 1.0

    @property
    def warning(self) -> bool:
        return self.used * 100 >= self.allowed * WARN_AT

    @property
    def exhausted(self) -> bool:
        return self.used >= self.allowed

    @property
    def message(self) -> str:
        # Rounded down, so that a budget is never shown as spent before it is.
        if self.gpu_type is None:
            figures = f"{money(self.used.quantize(Decimal('0.01'), ROUND_DOWN))} of its {money(self.allowed)} budget"
        else:
            hours = self.used.quantize(Decimal("0.1"), ROUND_DOWN).normalize()
            figures = f"{hours:,f} of its {self.allowed:,} {self.gpu_type} GPU-hours"
        summary = f"{self.team} has used {figures} this month"
        if not self.exhausted:
            return f"{summary} ({int(self.fraction * 100)}%)."
        until = f"until {self.resets_on.day} {self.resets_on:%B %Y}, or " if self.allowed else ""
        return f"{summary}. New attempts wait {until}until an admin raises the budget."


def money(amount: Decimal) -> str:
    return with_sign(amount, settings.SLIPWAY_CURRENCY)


def budgets_of(teams: Iterable[Team], now: datetime) -> list[Budget]:
    if not (by_id := {team.pk: team for team in teams}):
        return []
    quotas = Quota.objects.filter(team__in=by_id).exclude(monthly_gpu_hours=None)
    limits: list[tuple[Team, str | None, Decimal]] = [
        *((team, None, team.monthly_budget) for team in by_id.values() if team.monthly_budget is not None),
        *((by_id[quota.team_id], quota.gpu_type_id, Decimal(quota.monthly_gpu_hours or 0)) for quota in quotas),
    ]
    first = _first_of_month(now)
    start = days.start_of(first)
    use = use_between(Charge.objects.filter(allocation__team__in={team.pk for team, _, _ in limits}), start, now)

    def used(team: Team, gpu_type: str | None) -> Decimal:
        parts = use.get(team.pk, {})
        if gpu_type is None:
            return sum((part.cost for part in parts.values()), Decimal(0))
        return Decimal(str(parts[gpu_type].gpu_hours if gpu_type in parts else 0))

    resets_on = (first + timedelta(days=31)).replace(day=1)
    found = [Budget(team, gpu_type, used(team, gpu_type), allowed, resets_on) for team, gpu_type, allowed in limits]
    return sorted(found, key=lambda budget: (budget.team.slug, budget.gpu_type or ""))


def exhausted(now: datetime, teams: Iterable[Team] | None = None) -> dict[tuple[int, str | None], str]:
    """The message of each spent budget of those teams, or of all, by team id and GPU type."""
    budgets = budgets_of(_teams_with_budgets() if teams is None else teams, now)
    return {(budget.team.pk, budget.gpu_type): budget.message for budget in budgets if budget.exhausted}


def send_warnings(now: datetime) -> None:
    """Mails a team's leads once a month at 80% of a budget, and once at 100%. A mail that fails is tried again."""
    for budget in budgets_of(_teams_with_budgets(), now):
        if budget.warning:
            try:
                _warn_once(budget, _first_of_month(now))
            except OSError as error:
                log.warning("The budget warning for %s was not sent: %s", budget.team, error)


@transaction.atomic
def _warn_once(budget: Budget, month: date) -> None:
    if not (addresses := budget.team.lead_addresses()):
        return
    percent = 100 if budget.exhausted else WARN_AT
    # A second caller waits on this row's unique index until the mail has gone, or has failed.
    _, is_new = BudgetWarning.objects.get_or_create(
        team=budget.team, gpu_type_id=budget.gpu_type, month=month, percent=percent
    )
    if is_new:
        what = f"{budget.gpu_type} GPU-hours" if budget.gpu_type else "budget"
        subject = f"[Slipway] {budget.team} has used {percent}% of its {what} for {month:%B}"
        send_mail(subject, f"{budget.message}\nRunning jobs go on.\n\n{settings.SLIPWAY_URL}/\n", None, addresses)


def _teams_with_budgets() -> QuerySet[Team]:
    return Team.objects.filter(Q(monthly_budget__isnull=False) | Q(quotas__monthly_gpu_hours__isnull=False)).distinct()


def _first_of_month(now: datetime) -> date:
    return now.astimezone(timezone.get_default_timezone()).date().replace(day=1)
