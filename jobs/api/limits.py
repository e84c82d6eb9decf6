"""How large a request may be, and how many one user may send."""

from rest_framework.exceptions import APIException, Throttled
from rest_framework.request import Request
from rest_framework.throttling import BaseThrottle

from jobs import rates
from jobs.api.body_limit import TOO_LARGE


class TooLarge(APIException):
    status_code = 413
    default_detail = TOO_LARGE


class RateLimit(BaseThrottle):
    """One counter for each user. The framework's own throttles rewrite a list of all recent requests each time."""

    def allow_request(self, request: Request, view: object) -> bool:
        if wait := rates.count(request.user):
            raise Throttled(wait, rates.rule())
        return True
