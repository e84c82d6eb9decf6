import os
import subprocess
import sys

import pytest

SHOW = "from jobs.kube.transport import REQUEST_TIMEOUT; print(REQUEST_TIMEOUT)"


def started_with(value, program=SHOW):
    env = os.environ | {"SLIPWAY_SLOWDOWN": value}
    return subprocess.run([sys.executable, "-c", program], env=env, capture_output=True, text=True)


@pytest.mark.parametrize(("value", "seconds"), [("", "10\n"), (" 15 ", "150\n")])
def test_time_outs_are_multiplied(value, seconds):
    assert started_with(value).stdout == seconds


def test_the_pause_between_two_ticks_is_not_taken_for_an_outage():
    """That would be left out of an attempt's wait, whose deadline would then never pass."""
    program = """
import django; django.setup()
from django.conf import settings
from jobs.reconciler import starting
tick = settings.CELERY_BEAT_SCHEDULE["tick"]["schedule"]
print(starting._ABSENCE.seconds > starting._LONGEST_CHECK_INTERVAL.seconds + tick)
"""
    done = started_with("15", program)
    assert done.stdout == "True\n", done.stderr


def test_the_client_waits_longer_for_outputs_than_the_portal_waits_for_their_pod():
    program = """
from jobs.kube import helper_pods
from slipway.credentials import Credentials
from slipway.transport import Transport
print(Transport(Credentials("http://127.0.0.1", "token"), 0)._http.timeout.read > helper_pods._START_TIMEOUT)
"""
    done = started_with("15", program)
    assert done.stdout == "True\n", done.stderr


@pytest.mark.parametrize("value", ["0", "1.5"])
def test_a_bad_value_is_named(value):
    assert started_with(value).stderr == f"SLIPWAY_SLOWDOWN is '{value}'; it must be a whole number from 1 to 100.\n"
