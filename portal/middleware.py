"""What holds for every response."""

import logging

from django.db import InterfaceError, OperationalError
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.http.response import HttpResponseBase
from django.template.loader import render_to_string
from django.utils.deprecation import MiddlewareMixin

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
    def process_exception(self, request: HttpRequest, error: Exception) -> HttpResponse | None:
        if not isinstance(error, OperationalError | InterfaceError):
            return None
        log.error("PostgreSQL did not answer: %s", error)
        headers = {"Retry-After": "5"}
        if request.path.startswith("/api/"):
            message = "Slipway cannot reach its database. Running jobs go on. Try again in a moment."
            return JsonResponse({"errors": [{"path": "", "message": message}]}, status=503, headers=headers)
        # Without the request, whose user is in the database.
        return HttpResponse(render_to_string("503.html"), status=503, headers=headers)
