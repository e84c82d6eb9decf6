"""How large a request may be, and how many one user may send."""

import logging
import time

from django.conf import settings
from redis import RedisError
from rest_framework.exceptions import APIException, Throttled
from rest_framework.request import Request
from rest_framework.throttling import BaseThrottle

from jobs import wakeups
from jobs.api.body_limit import TOO_LARGE

log = logging.getLogger(__name__)

_WINDOW = 60
_REST = 5  # seconds for which a Redis that failed is left alone


class TooLarge(APIException):
    status_code = 413
    default_detail = TOO_LARGE


class RateLimit(BaseThrottle):
    """One counter for each user. The framework's own throttles rewrite a list of all recent requests each time."""

    _resting_until = 0.0

    def allow_request(self, request: Request, view: object) -> bool:
        if not settings.SLIPWAY_API_RATE or time.monotonic() < RateLimit._resting_until:
            return True
        key = f"slipway:rate:{request.user.pk}"
        try:
            with wakeups.redis().pipeline() as pipeline:
                pipeline.set(key, 0, ex=_WINDOW, nx=True)
                pipeline.incr(key)
                pipeline.ttl(key)
                _, count, left = pipeline.execute()
        except RedisError as error:
            log.warning("Requests are not counted while Redis does not answer: %s", error)
            RateLimit._resting_until = time.monotonic() + _REST
            return True
        if count > settings.SLIPWAY_API_RATE:
            raise Throttled(max(left, 1), f"A user may send {settings.SLIPWAY_API_RATE:,} requests a minute.")
        return True
