"""Slipway's Python client. It imports no Django."""

from portal.cli.client import Client
from portal.cli.errors import Refused, SlipwayError, Unreachable
from portal.cli.results import Job, Sweep, Update
from portal.cli.specs import load_spec, load_sweep

__all__ = ["Client", "Job", "Refused", "SlipwayError", "Sweep", "Unreachable", "Update", "load_spec", "load_sweep"]
