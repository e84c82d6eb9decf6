"""The Content-Security-Policy, the host check, the way back from a form's address, and the 503s for storage."""

import logging
from pathlib import PurePosixPath

from django.conf import settings
from django.db import InterfaceError, OperationalError
from django.http import HttpRequest, HttpResponse, HttpResponsePermanentRedirect, HttpResponseRedirect, JsonResponse
from django.http.response import HttpResponseBase
from django.middleware.common import CommonMiddleware
from django.shortcuts import render
from django.template.loader import render_to_string
from django.urls import is_valid_path
from django.utils.deprecation import MiddlewareMixin
from django.views.defaults import page_not_found

from jobs.blobs import bucket
from jobs.coordination import heavy
from jobs.proxy import sites

log = logging.getLogger(__name__)

POLICY = "; ".join(
    [
        "default-src 'none'",
        *(f"{kind} 'self'" for kind in ("script-src", "style-src", "connect-src")),
        # This also limits where the answer to a form may redirect, and a job's port opens on a site.
        f"form-action 'self' {sites.origin('*')}" if sites.is_enabled() else "form-action 'self'",
        "img-src 'self' data:",  # Tabler's arrows and check marks are data: URLs
        "base-uri 'none'",
        "frame-ancestors 'none'",
    ]
)
_WITH_INLINE_STYLES = POLICY.replace("style-src 'self'", "style-src 'self' 'unsafe-inline'")


class ContentSecurityPolicy(MiddlewareMixin):
    def process_response(self, request: HttpRequest, response: HttpResponseBase) -> HttpResponseBase:
        policy = _WITH_INLINE_STYLES if getattr(response, "allows_inline_styles", False) else POLICY
        response.headers.setdefault("Content-Security-Policy", policy)
        return response


class Common(CommonMiddleware):
    def process_request(self, request: HttpRequest) -> HttpResponsePermanentRedirect | None:
        # Kubelets, load balancers and Prometheus give a pod's address as the host, which ALLOWED_HOSTS would refuse.
        return None if request.path[1:] in settings.MONITORING_ROUTES else super().process_request(request)


class BackToThePage(MiddlewareMixin):
    """A browser opens an address that only takes a form from its history, or after signing in anew."""

    def process_response(self, request: HttpRequest, response: HttpResponseBase) -> HttpResponseBase:
        is_visit = request.method == "GET" and "text/html" in request.headers.get("Accept", "")
        if response.status_code != 405 or not is_visit or request.path.startswith("/api/"):
            return response
        above = (f"{str(path).rstrip('/')}/" for path in PurePosixPath(request.path).parents)
        return HttpResponseRedirect(next(filter(is_valid_path, above)))


class DropDeferred(MiddlewareMixin):
    """A heavy request is no error. portal.heavy discards this response, and has a subprocess make the real one."""

    def process_exception(self, request: HttpRequest, error: Exception) -> HttpResponse | None:
        return HttpResponse() if isinstance(error, heavy.Deferred) else None


class DatabaseDown(MiddlewareMixin):
    # With a synchronous innermost middleware, Django runs the whole chain in one thread, with no switch for each hook.
    async_capable = False

    def process_exception(self, request: HttpRequest, error: Exception) -> HttpResponse | None:
        if isinstance(error, bucket.Unavailable):
            return render(request, "503_storage.html", {"message": str(error)}, status=503)
        return _unavailable(request, error) if isinstance(error, OperationalError | InterfaceError) else None


def not_found(request: HttpRequest, exception: Exception) -> HttpResponse:
    """The 404 page loads the user from the database, and an error there does not reach DatabaseDown."""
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
