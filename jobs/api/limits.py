"""How large a request may be, and how many one user may send."""

import logging
import time
from collections.abc import Awaitable, Callable, Mapping
from functools import cache
from typing import Any

from django.conf import settings
from django.http import JsonResponse
from redis import Redis, RedisError
from redis.backoff import NoBackoff
from redis.retry import Retry
from rest_framework.exceptions import APIException, Throttled
from rest_framework.request import Request
from rest_framework.throttling import BaseThrottle

from jobs.spec.limits import MAX_DOCUMENT_BYTES, MAX_FILES_BYTES
from jobs.spec.units import format_memory

log = logging.getLogger(__name__)

Receive = Callable[[], Awaitable[Mapping[str, Any]]]
Send = Callable[[Mapping[str, Any]], Awaitable[None]]
Application = Callable[[dict[str, Any], Receive, Send], Awaitable[None]]

_WINDOW = 60
_REST = 5  # seconds for which a Redis that failed is left alone


class TooLarge(APIException):
    status_code = 413
    default_detail = (
        f"A request may have up to {format_memory(MAX_DOCUMENT_BYTES)}, and a job's files up to "
        f"{format_memory(MAX_FILES_BYTES)}. Put data on a volume or in the image."
    )


def limit_body(application: Application) -> Application:
    """Django copies a whole body to disk before any view or middleware runs, so the limit must stand outside it."""

    async def limited(scope: dict[str, Any], receive: Receive, send: Send) -> None:
        declared = dict(scope.get("headers", ())).get(b"content-length", b"")
        received = 0

        async def counted() -> Mapping[str, Any]:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            if received <= MAX_DOCUMENT_BYTES:
                return message
            await _refuse(send)
            return {"type": "http.disconnect"}

        if declared.isdigit() and int(declared) > MAX_DOCUMENT_BYTES:
            await _refuse(send)
        else:
            await application(scope, counted, send)

    return limited


async def _refuse(send: Send) -> None:
    body = JsonResponse({"errors": [{"path": "", "message": TooLarge.default_detail}]}).content
    headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(body))]
    await send({"type": "http.response.start", "status": TooLarge.status_code, "headers": headers})
    await send({"type": "http.response.body", "body": body})


class RateLimit(BaseThrottle):
    """One counter for each user. The framework's own throttles rewrite a list of all recent requests each time."""

    _resting_until = 0.0

    def allow_request(self, request: Request, view: object) -> bool:
        if not settings.SLIPWAY_API_RATE or time.monotonic() < RateLimit._resting_until:
            return True
        key = f"slipway:rate:{request.user.pk}"
        try:
            with _redis(settings.REDIS_URL).pipeline() as pipeline:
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


@cache
def _redis(url: str) -> Redis:
    return Redis.from_url(url, socket_timeout=0.5, socket_connect_timeout=0.5, retry=Retry(NoBackoff(), 1))
