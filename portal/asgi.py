import os
import sys

import django
from django.conf import settings

from jobs.api.body_limit import limit_body
from jobs.gateway.handler import Handler

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "portal.settings")
os.environ["SLIPWAY_WEB_PROCESS"] = "1"
# A small request asks for the GIL dozens of times, and by default waits 5 ms each time for every busy thread.
sys.setswitchinterval(0.0005)

django.setup(set_prefix=False)

from jobs.proxy.application import with_sites  # noqa: E402 (these import models)
from portal.heavy.application import FairShare  # noqa: E402
from portal.heavy.queue import HeavyQueue  # noqa: E402
from portal.heavy.subprocesses import Subprocesses  # noqa: E402

_heavy_queue = HeavyQueue(Subprocesses(settings.SLIPWAY_WEB_SUBPROCESSES))
application = with_sites(limit_body(FairShare(Handler(), _heavy_queue)))
