"""Every error response has the same body: {"errors": [{"path": ..., "message": ...}]}."""

import logging
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from typing import Any

from django.core.exceptions import SuspiciousOperation
from django.db import InterfaceError, OperationalError
from django.http import HttpRequest, JsonResponse
from django.views.decorators.csrf import csrf_exempt
from rest_framework import exceptions, views
from rest_framework.response import Response

from jobs.blobs import bucket
from jobs.code.reading import Expired
from jobs.coordination import heavy
from jobs.gateway.gate import NotRunning, TooManyConnections
from jobs.gateway.websockets import UpgradeRequired
from jobs.models.ids import AmbiguousId
from jobs.storage.outputs import Busy, NoOutputs, Unavailable
from jobs.streaming.downloads import RangeBeyondEnd
from jobs.submission.submitting import Conflict
from quotas.usage import UsageError
from slipway.spec import Problem, SpecError
from slipway.spec.problems import join_path
from slipway.text import clip

log = logging.getLogger(__name__)

_STATUSES = {UsageError: 400, SuspiciousOperation: 400, NoOutputs: 404, Conflict: 409, AmbiguousId: 409}
_STATUSES |= {NotRunning: 409, UpgradeRequired: 426, TooManyConnections: 429}


def error_body(problems: Iterable[Problem]) -> dict[str, Any]:
    return {"errors": [asdict(problem) for problem in problems]}


def handle(error: Exception, context: dict[str, Any]) -> Response:
    if isinstance(error, SpecError):
        return Response(error_body(error.problems), 400)
    if isinstance(error, Unavailable):
        return _error_response(503, error.message_for(context["request"].user))
    if isinstance(error, bucket.Unavailable | Expired):
        return _error_response(410 if isinstance(error, Expired) else 503, str(error))
    if isinstance(error, Busy):
        return Response(error_body([Problem("", str(error))]), 429, headers={"Retry-After": "2"})
    if isinstance(error, RangeBeyondEnd):
        return Response(
            error_body([Problem("Range", str(error))]), 416, headers={"Content-Range": f"bytes */{error.size}"}
        )
    for kind, status in _STATUSES.items():
        if isinstance(error, kind):
            return _error_response(status, str(error))
    if response := views.exception_handler(error, context):
        problems = (
            [Problem("", text)] if (text := _clearer_message(error, context["view"])) else problems_in(response.data)
        )
        response.data = error_body(problems)
        return response
    if isinstance(error, OperationalError | InterfaceError | heavy.Deferred):
        raise error  # the middleware answers for pages and routes alike
    log.error("A request to %s failed", context["request"].path, exc_info=error)
    return _error_response(500, "Slipway failed on this request. Its log has the cause.")


@csrf_exempt
def unknown_route(request: HttpRequest) -> JsonResponse:
    hint = "The routes are listed at /api/docs/." if request.path.endswith("/") else "Routes end with a slash."
    return JsonResponse(error_body([Problem("", f"There is no route {clip(request.path, 200)}. {hint}")]), status=404)


def _error_response(status: int, message: str) -> Response:
    return Response(error_body([Problem("", message)]), status)


def _clearer_message(error: Exception, view: views.APIView) -> str:
    """Replaces those of DRF's messages that do not say what would be accepted."""
    if isinstance(error, exceptions.NotAuthenticated):
        return "Send a token, as 'Authorization: Bearer <token>'. Tokens are made at /accounts/tokens/."
    if isinstance(error, exceptions.MethodNotAllowed):
        return f"{error.detail} Use one of: {', '.join(view.allowed_methods)}."
    return ""


def problems_in(detail: Any, *path: object) -> Iterator[Problem]:
    if isinstance(detail, dict):
        for key, part in detail.items():
            yield from problems_in(part, *path, "" if key in ("detail", "non_field_errors") else key)
    elif isinstance(detail, list):
        for part in detail:
            yield from problems_in(part, *path)
    else:
        yield Problem(join_path(*path), clip(str(detail), 500))
