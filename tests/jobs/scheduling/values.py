"""Snapshots and plans as plain values, which can be compared."""

from dataclasses import fields, is_dataclass

from jobs.scheduling.planner.model import Attempt, Job, Pool, Team


def plain(value, top=True):
    """A job, an attempt, a pool or a team inside another object is given by its id."""
    if not top and isinstance(value, Job | Attempt | Pool | Team):
        return value.id
    if is_dataclass(value):
        return {field.name: plain(getattr(value, field.name), False) for field in fields(value)}
    if isinstance(value, dict):
        return {key: plain(each, top) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [plain(each, top) for each in value]
    return value


def decisions(plan):
    found = plain(plan)
    for unordered in ("resizes", "dropped_resizes", "no_longer_yielding"):
        found[unordered].sort()
    return found
