"""Secrets go in through here, and come out only into a job's pods and its log mask."""

import re
from collections.abc import Collection

from auditlog.models import LogEntry
from django.db import transaction
from django.db.models import F, Q, QuerySet

from jobs.models import Job, Secret
from quotas import audit
from quotas.models import Team, Viewer
from slipway.spec import JobSpec, Problem, SpecError, registry_of
from slipway.spec.problems import refuse

MAX_BYTES = 64 * 1024
_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_.-]{0,99}")
_HOST = re.compile(r"[a-z0-9]([a-z0-9.-]{0,200}[a-z0-9])?(:\d{1,5})?")


def visible_to(user: Viewer, team: Team) -> QuerySet[Secret]:
    return _usable(team.pk, user.pk).defer("value")


def store(team: Team, user: Viewer, name: str, value: str, *, personal: bool = False, registry: str = "") -> Secret:
    """Adds or replaces one. With a registry, the value is `username:password`."""
    registry = registry.strip().lower().removeprefix("https://").rstrip("/")
    # Pasting adds a line end, which is no part of a token. A key file keeps its own.
    if "\n" not in value.strip():
        value = value.strip("\r\n")
    problems = []
    if not _NAME.fullmatch(name):
        problems.append(Problem("name", "Use up to 100 letters, digits, _, . and -, as in WANDB_API_KEY."))
    if "\0" in value or not 0 < len(value.encode()) <= MAX_BYTES:
        problems.append(Problem("value", f"Give text of 1 to {MAX_BYTES} bytes. Encode binary data as base64."))
    if registry and not _HOST.fullmatch(registry):
        problems.append(Problem("registry", "Give the registry's host, as in ghcr.io."))
    if registry and ":" not in value:
        problems.append(Problem("value", "For a registry, give username:password."))
    refuse(problems)
    fields = {"value": value, "registry": registry and registry_of(f"{registry}/image")}
    owner = user.pk if personal else None
    with transaction.atomic():
        secret, is_new = Secret.objects.update_or_create(team=team, owner_id=owner, name=name, defaults=fields)
        _record(secret, LogEntry.Action.CREATE if is_new else LogEntry.Action.UPDATE, user)
    return secret


@transaction.atomic
def delete(secret: Secret, user: Viewer) -> None:
    _record(secret, LogEntry.Action.DELETE, user)
    secret.delete()


def delete_unreachable(user: Viewer) -> None:
    """The user's personal secrets in teams that they can no longer open."""
    teams = Team.objects.visible_to(user) if user.is_active else Team.objects.none()
    Secret.objects.filter(owner=user.pk).exclude(team__in=teams).delete()


def values_for(job: Job, spec: JobSpec) -> dict[str, str]:
    """Raises SpecError if one is missing."""
    if not spec.secrets:
        return {}
    named = _usable(job.team_id, job.owner_id).filter(name__in=[use.name for use in spec.secrets])
    values = dict(named.values_list("name", "value"))
    missing = [(index, use.name) for index, use in enumerate(spec.secrets) if use.name not in values]
    if missing:
        raise SpecError(
            Problem(f"secrets.{index}", f"Neither you nor {job.team} has a secret {name}. Add it on the team's page.")
            for index, name in missing
        )
    return values


def logins_for(job: Job, spec: JobSpec) -> dict[str, str]:
    logins = _usable(job.team_id, job.owner_id).filter(registry__in={registry_of(image) for image in spec.images})
    return dict(logins.values_list("registry", "value"))


def teams_with_logins(team_ids: Collection[int]) -> set[int]:
    """Of these, the teams in which anybody has stored a registry's login."""
    return set(Secret.objects.filter(team__in=team_ids).exclude(registry="").order_by().values_list("team", flat=True))


def _record(secret: Secret, action: int, user: Viewer) -> None:
    if secret.owner_id is None:  # even the name of a personal one is its owner's alone
        audit.record_hidden(secret, f"{secret.name} of {secret.team}", action, user)


def _usable(team_id: int, user_id: int | None) -> QuerySet[Secret]:
    """A member's own come after the team's, and so win."""
    secrets = Secret.objects.filter(Q(owner=None) | Q(owner=user_id), team=team_id)
    return secrets.order_by(F("owner").asc(nulls_first=True), "name")
