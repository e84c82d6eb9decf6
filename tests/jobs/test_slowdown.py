import os
import subprocess
import sys

import pytest

SHOW = "from jobs.kube.transport import REQUEST_TIMEOUT; print(REQUEST_TIMEOUT)"


def started_with(value):
    env = os.environ | {"SLIPWAY_SLOWDOWN": value}
    return subprocess.run([sys.executable, "-c", SHOW], env=env, capture_output=True, text=True)


@pytest.mark.parametrize(("value", "seconds"), [("", "10\n"), (" 15 ", "150\n")])
def test_time_outs_are_multiplied(value, seconds):
    assert started_with(value).stdout == seconds


@pytest.mark.parametrize("value", ["0", "1.5"])
def test_a_bad_value_is_named(value):
    assert started_with(value).stderr == f"SLIPWAY_SLOWDOWN is '{value}'; it must be a whole number from 1 to 100.\n"
