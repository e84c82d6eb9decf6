"""Many jobs from one request: submitting them and cancelling them."""

from collections.abc import Sequence
from copy import copy
from datetime import timedelta
from random import Random
from typing import Any

from django.db import IntegrityError, transaction
from django.db.models import Q, QuerySet
from django.db.models.functions import Coalesce

from jobs import lifecycle
from jobs.coordination import heavy, wakeups
from jobs.models import Job, Sweep
from jobs.models.fields import short_id
from jobs.submission import submitting
from quotas.models import Team, Viewer
from slipway.spec import JobSpec, SpecError, SweepSpec, parse_sweep, search_space
from slipway.spec.problems import merged
from slipway.spec.valid_part import valid_part
from slipway.states import State

_SEEDS = 10**6
_MAX_LIGHT_JOBS = 32


def visible_to(user: Viewer) -> QuerySet[Sweep]:
    return Sweep.objects.filter(team__in=Team.objects.visible_to(user)).select_related("team", "owner")


def defer_if_many(job_count: int) -> None:
    heavy.defer_if(lambda: job_count > _MAX_LIGHT_JOBS)


def parse(data: object, user: Viewer, *, default_seed: int = 0) -> SweepSpec:
    """If the sweep is malformed, the error also has the problems of the rest of it."""
    try:
        return parse_sweep(data, default_seed=default_seed, on_count=defer_if_many)
    except SpecError as error:
        problems = error.problems
    if isinstance(data, dict) and (job := valid_part(data.get("job"))):
        try:
            parse_sweep(data | {"job": job}, default_seed=default_seed, on_count=defer_if_many)
        except SpecError as error:
            problems = merged(problems, error.problems)
        problems = merged(problems, (problem.under("job") for problem in submitting.further_problems(job, user)))
    raise SpecError(problems)


def submit(data: object, user: Viewer, idempotency_key: str = "") -> Sweep:
    """Stores all of its jobs or none. Raises SpecError for a bad one, and Conflict if its key was used for another."""
    # A request that is sent again must draw the same values, and a new one others.
    request = parse(data, user, default_seed=Random(idempotency_key or None).randrange(_SEEDS))
    earlier = Sweep.objects.filter(owner=user.pk, idempotency_key=idempotency_key)
    if not (idempotency_key and earlier.exists()):
        try:
            return _store(request, draft(request, user), idempotency_key)
        except IntegrityError:
            if not (idempotency_key and earlier.exists()):
                raise
    sweep = earlier.get()
    if not _is_same(sweep, request):
        raise submitting.Conflict(f"This Idempotency-Key was used for the sweep {sweep.pk}, which is another.")
    return sweep


def draft(request: SweepSpec, user: Viewer) -> list[Job]:
    """Its jobs, unsaved. They differ in name and variables alone, so the checks of one hold for all."""
    try:
        first = submitting.draft(request.specs[0], user)
    except SpecError as error:
        raise SpecError(problem.under("job") for problem in error.problems) from None
    return copies(first, request.specs)


def copies(checked: Job, specs: Sequence[JobSpec]) -> list[Job]:
    jobs = [copy(checked) for _ in specs]
    for position, (job, spec) in enumerate(zip(jobs, specs, strict=True)):
        job.id, job.name, job.spec = short_id(), spec.name, spec.to_data(files=False) | {"team": checked.team.slug}
        job.created_at += timedelta(microseconds=position)  # they queue in the order given
    return jobs


def is_finished(sweep: Sweep) -> bool:
    """All of its jobs have ended, and none is to come. One statement, since a job may be created between two."""
    unfinished = Job.objects.awaiting_results().filter(sweep=sweep).values("sweep")
    return not Sweep.objects.filter(Q(to_create__gt=0) | Q(pk__in=unfinished), pk=sweep.pk).exists()


def cancel_all(sweep: Sweep, by: Viewer) -> None:
    unfinished = Job.objects.unfinished().filter(sweep=sweep)
    defer_if_many(unfinished.count())
    # This waits for jobs that are being stored, so those are cancelled below, and no later ones can come.
    if Sweep.objects.filter(pk=sweep.pk, to_create__gt=0).update(to_create=0, note=f"{by} cancelled the search."):
        wakeups.publish([f"team:{sweep.team_id}"])
    sweep.refresh_from_db(fields=["to_create", "note"])
    # Cancel the queued ones first, or they would start on the GPUs that the others free.
    for job in sorted(unfinished, key=lambda job: job.state != State.QUEUED):
        lifecycle.cancel(job, by)


@transaction.atomic
def _store(request: SweepSpec, jobs: list[Job], idempotency_key: str) -> Sweep:
    sweep = Sweep.objects.create(
        team=jobs[0].team,
        owner=jobs[0].owner,
        idempotency_key=idempotency_key,
        to_create=(request.count or len(jobs)) - len(jobs),
        **_fields(request),
    )
    for job in jobs:
        job.sweep = sweep
    submitting.store(jobs)
    return sweep


def _fields(request: SweepSpec) -> dict[str, Any]:
    return {
        "name": request.name,
        "parameters": list(request.parameters),
        "max_parallel": request.max_parallel,
        "metric": request.metric or "",
        "goal": request.goal,
        "rank_by": request.rank_by,
        "early_stop": request.early_stop and request.early_stop.to_data(),
        "search": request.search or "",
        "space": search_space.to_data(request.space) or None,
        "count": request.count,
        "seed": request.seed,
    }


def _is_same(sweep: Sweep, request: SweepSpec) -> bool:
    bundle = submitting.bundle_of(request.specs[0])
    wanted = [({"team": sweep.team.slug} | spec.to_data(files=False), bundle and bundle.pk) for spec in request.specs]
    stored = list(sweep.jobs.order_by("created_at").values_list(Coalesce("original_spec", "spec"), "bundle"))
    if request.search == "bayes":
        del stored[len(wanted) :]
    return stored == wanted and all(getattr(sweep, name) == value for name, value in _fields(request).items())
