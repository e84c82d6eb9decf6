"""How many requests one user may send, to the API and the submit form together."""

from django.conf import settings

from jobs.coordination import wakeups
from quotas.models import Viewer
from slipway.text import counted

_WINDOW_SECONDS = 60


def count(user: Viewer) -> int:
    """Counts one request. Returns the seconds to wait if the user is over the limit, and otherwise 0."""
    limit = settings.SLIPWAY_API_RATE
    return (wakeups.call(lambda: _count(user, limit)) or 0) if limit else 0


def describe_limit() -> str:
    return f"A user may send {counted(settings.SLIPWAY_API_RATE, 'request')} a minute."


def _count(user: Viewer, limit: int) -> int:
    key = f"slipway:rate:{user.pk}"
    with wakeups.redis().pipeline() as pipeline:
        pipeline.set(key, 0, ex=_WINDOW_SECONDS, nx=True)
        pipeline.incr(key)
        pipeline.ttl(key)
        _, requests, seconds_left = pipeline.execute()
    return max(int(seconds_left), 1) if requests > limit else 0
