from django.http import HttpResponse, JsonResponse
from django.template.loader import render_to_string

from portal.middleware import POLICY

_RETRY_AFTER = "2"


class Refused(Exception):
    """The request gets no answer from a view, and may be sent again."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status

    def response(self, path: str, *, is_reading: bool) -> HttpResponse:
        headers = {"Retry-After": _RETRY_AFTER, "Content-Security-Policy": POLICY, "Cache-Control": "no-store"}
        response: HttpResponse
        if path.startswith("/api/"):
            errors = [{"path": "", "message": str(self)}]
            response = JsonResponse({"errors": errors}, status=self.status, headers=headers)
        else:
            if is_refreshed := is_reading and self.status == 429:
                headers["Refresh"] = _RETRY_AFTER
            context = {"status": self.status, "cause": self, "is_refreshed": is_refreshed}
            response = HttpResponse(render_to_string("try_again.html", context), status=self.status, headers=headers)
        response["Content-Length"] = len(response.content)
        return response
