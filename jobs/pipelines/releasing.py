"""Lets jobs into the line once their dependencies are met, and ends those whose dependencies never will be."""

from collections import defaultdict

from django.db.models import Q, QuerySet

from jobs import lifecycle
from jobs.models import Dependency, Sweep
from jobs.pipelines import progress
from slipway.states import FINAL, State

_LARGE = ("spec", "original_spec", "demand")


def release_due() -> bool:
    """The first step of a scheduling pass, under its lock. Returns whether any job was changed.

    A job that it ends asks for the next pass.
    """
    due = list(_unmet().filter(Q(on_job__state__in=FINAL) | Q(on_job=None)))
    met, never = [], dict[str, str]()
    for dependency, standing in zip(due, progress.standings(due), strict=True):
        if standing.why_never:
            never.setdefault(dependency.job_id, progress.never_message(dependency, standing, dependency.job.team_id))
        elif standing.is_met:
            met.append(dependency)
    if not met and not never:
        return False
    Dependency.objects.filter(pk__in=[dependency.pk for dependency in met]).update(is_met=True)
    advanced = {dependency.job_id: dependency.job.team_id for dependency in met if dependency.job_id not in never}
    left = defaultdict(list)
    for dependency in _unmet().filter(job__in=advanced):
        left[dependency.job_id].append(dependency)
    lifecycle.settle_dependencies(
        met=advanced.keys() - left.keys(),
        waiting={pk: progress.waiting_message(unmet, advanced[pk]) for pk, unmet in left.items()},
        never=never,
    )
    for sweep_id, why in {one.job.sweep_id: never[one.job_id] for one in due if one.job_id in never}.items():
        searching = Sweep.objects.filter(pk=sweep_id or "", to_create__gt=0)
        searching.update(to_create=0, note=f"The search has ended before its count. {why}")
    return True


def _unmet() -> QuerySet[Dependency]:
    unmet = Dependency.objects.filter(is_met=False, job__state=State.QUEUED, job__awaits_dependencies=True)
    large = (f"{job}__{field}" for job in ("job", "on_job") for field in _LARGE)
    return unmet.select_related("job", "on_job", "on_sweep").defer(*large)
