"""Most tests run no worker. A stand-in then answers previews as the scheduler would, from a fresh read."""

import json

from django.utils import timezone

from jobs.coordination import inbox
from jobs.scheduling.cache import Cache
from jobs.scheduling.forecast import predict

ask_the_real_one = inbox.ask


def stand_in():
    if inbox.ask is ask_the_real_one:
        inbox.ask = _ask


def _ask(question, asker):
    return ask_the_real_one(question, asker) or json.loads(json.dumps(predict(Cache.fresh(timezone.now()), question)))
