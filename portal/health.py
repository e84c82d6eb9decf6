"""Health checks, for a load balancer or a process supervisor."""

from datetime import datetime, timedelta

from django.db import Error
from django.http import HttpRequest, JsonResponse
from django.utils import timezone
from django.views.decorators.http import require_safe

from jobs.models import Installation
from slipway.slowdown import stretched

_HEARTBEAT_TIMEOUT = stretched(timedelta(seconds=20))


@require_safe
def livez(request: HttpRequest) -> JsonResponse:
    """This web process answers. It needs no database, whose outage a restart would not mend."""
    return _response({"web": True})


@require_safe
def healthz(request: HttpRequest) -> JsonResponse:
    """This web process can serve pages and take jobs, which needs PostgreSQL alone."""
    try:
        Installation.get()
    except Error:
        return _response({"database": False})
    return _response({"database": True})


@require_safe
def readyz(request: HttpRequest) -> JsonResponse:
    """Jobs would run, too. A recent tick has gone from beat through Redis to a worker."""
    try:
        installation = Installation.get()
    except Error:
        return _response({"database": False})
    now = timezone.now()
    alive = {name: at is not None and now - at < _HEARTBEAT_TIMEOUT for name, at in heartbeats(installation).items()}
    return _response({"database": True, **alive})


def heartbeats(installation: Installation) -> dict[str, datetime | None]:
    return {
        "worker": installation.ticked_at,
        "scheduler": installation.scheduled_at,
        "watcher": installation.watched_at,
    }


def _response(parts: dict[str, bool]) -> JsonResponse:
    return JsonResponse(parts, status=200 if all(parts.values()) else 503)
