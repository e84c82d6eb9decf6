"""SLIPWAY_SLOWDOWN, the factor by which a slow machine stretches Slipway's time-outs and the pauses between its checks.

It is read here and not in the settings, because the client, `jobs.kube` and the sandbox run without them.
"""

import os
import sys
from datetime import timedelta
from typing import TypeVar

_LARGEST = 100
_Time = TypeVar("_Time", int, float, timedelta)


def _factor(text: str) -> int:
    if not text.isdecimal() or not 1 <= int(text) <= _LARGEST:
        sys.exit(f"SLIPWAY_SLOWDOWN is {text!r}; it must be a whole number from 1 to {_LARGEST}.")
    return int(text)


SLOWDOWN = _factor(os.environ.get("SLIPWAY_SLOWDOWN", "").strip() or "1")


def stretched(time: _Time) -> _Time:
    return time * SLOWDOWN
