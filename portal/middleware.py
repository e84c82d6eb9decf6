"""What holds for every response."""

import logging

from django.db import InterfaceError, OperationalError
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.http.response import HttpResponseBase
from django.template.loader import render_to_string
from django.utils.deprecation import MiddlewareMixin
from django.views.defaults import page_not_found

log = logging.getLogger(__name__)

POLICY = "; ".join(
    [
        "default-src 'none'",
        *(f"{kind} 'self'" for kind in ("script-src", "style-src", "connect-src", "form-action")),
        "img-src 'self' data:",  # Tabler draws its arrows and ticks so
        "base-uri 'none'",
        "frame-ancestors 'none'",
    ]
)


class ContentSecurityPolicy(MiddlewareMixin):
    def process_response(self, request: HttpRequest, response: HttpResponseBase) -> HttpResponseBase:
        response.headers.setdefault("Content-Security-Policy", POLICY)
        return response


class DatabaseDown(MiddlewareMixin):
    # As the innermost, this makes Django run those around it in one thread, and not switch to it for each hook.
    async_capable = False

    def process_exception(self, request: HttpRequest, error: Exception) -> HttpResponse | None:
        return _unavailable(request, error) if isinstance(error, OperationalError | InterfaceError) else None


def not_found(request: HttpRequest, exception: Exception) -> HttpResponse:
    """The page names the user, and is rendered where no middleware sees it fail."""
    try:
        return page_not_found(request, exception)
    except (OperationalError, InterfaceError) as error:
        return _unavailable(request, error)


def _unavailable(request: HttpRequest, error: Exception) -> HttpResponse:
    log.error("PostgreSQL did not answer: %s", error)
    headers = {"Retry-After": "2"}
    if request.path.startswith("/api/"):
        message = "Slipway cannot reach its database. Running jobs go on. Try again in a moment."
        return JsonResponse({"errors": [{"path": "", "message": message}]}, status=503, headers=headers)
    # Without the request, whose user is in the database.
    return HttpResponse(render_to_string("503.html"), status=503, headers=headers)
