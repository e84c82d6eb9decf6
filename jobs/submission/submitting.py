"""The one way in for a job, whether it comes from the form, the API or an earlier job. A bad one raises SpecError."""

import hashlib
from collections.abc import Callable, Collection, Iterator, Sequence
from copy import copy
from datetime import timedelta
from typing import Any, TypeVar

from django.conf import settings
from django.db import IntegrityError, transaction

from jobs import lifecycle
from jobs.code.reading import files_removed, is_large_bundle
from jobs.coordination import heavy
from jobs.lifecycle import keeping
from jobs.metrics.parsing.patterns import compiled
from jobs.models import Bundle, Job, Template, Volume
from jobs.pipelines import inputs, linking
from jobs.scheduling.forecast import why_never_runs
from jobs.scheduling.stored_demand import demand_of
from jobs.storage import secrets, volumes
from jobs.submission.code import code_problems
from quotas.models import Team, Viewer
from slipway.errors import SlipwayError
from slipway.spec import JobSpec, Problem, SpecError, file_data, pack, parse_spec, registry_of, unpack
from slipway.spec.problems import merged, refuse
from slipway.spec.valid_part import valid_part
from slipway.spec_loader import with_changes
from slipway.text import suggest
from slipway.units import format_duration

T = TypeVar("T")


class Conflict(Exception):
    """The request is well formed, but conflicts with the job's state or with an earlier request."""


def parse(data: object, user: Viewer) -> JobSpec:
    """If the spec is malformed, the error also has what `draft` finds in the rest of it."""
    try:
        return parse_spec(data)
    except SpecError as error:
        raise SpecError(merged(error.problems, further_problems(valid_part(data), user))) from None


def further_problems(part: dict[str, Any] | None, user: Viewer) -> list[Problem]:
    try:
        if part:
            draft(parse_spec(part | {"files": {}}), user)
    except SpecError as error:
        return error.problems
    return []


def submit(data: object, user: Viewer, idempotency_key: str = "") -> Job:
    spec = parse(data, user)
    earlier = Job.objects.filter(owner=user.pk, idempotency_key=idempotency_key)
    if not (idempotency_key and earlier.exists()):
        job = draft(spec, user)
        job.idempotency_key = idempotency_key
        try:
            store([job])
            return job
        except IntegrityError:
            if not (idempotency_key and earlier.exists()):
                raise
    job = earlier.get()
    as_submitted = copy(job)
    as_submitted.spec = job.submitted_spec
    if parse_spec(spec_of(as_submitted)) != spec.model_copy(update={"team": spec.team or job.team.slug}):
        raise Conflict(f"This Idempotency-Key was used for the job {job.pk}, whose spec is another.")
    return job


@transaction.atomic
def store(jobs: list[Job]) -> None:
    store_bundles({job.bundle for job in jobs if job.bundle})
    linking.enqueue(jobs)


def store_bundles(bundles: Collection[Bundle]) -> None:
    """Call it in the transaction that stores their users. One that is there already is kept from expiring."""
    Bundle.objects.bulk_create(bundles, update_conflicts=True, unique_fields=["digest"], update_fields=["used_at"])


def draft(spec: JobSpec, user: Viewer, *, only_pool: int | None = None) -> Job:
    """An unsaved job that has passed every check. `only_pool` is for preflights: no spec can ask for it."""
    problems = [*_disallowed_images(spec), *_bad_patterns(spec)]
    try:
        team = team_for(spec, user)
    except SpecError as error:
        raise SpecError(error.problems + problems) from None
    job = Job(team=team, owner=user, name=spec.name, gpus=spec.gpus, bundle=bundle_of(spec))  # type: ignore[misc]
    job.spec = spec.to_data(files=False) | {"team": team.slug}
    job.tags = list(spec.tags)
    problems += code_problems(team, spec)
    job.max_runtime = spec.max_runtime or _default_runtime(job)

    def collect_problems(check: Callable[[], T]) -> T | None:
        try:
            return check()
        except SpecError as error:
            problems.extend(error.problems)
            return None

    if (longest := job.longest_runtime) and spec.max_runtime and spec.max_runtime > longest:
        scope = " for a session" if spec.session else ""
        problems.append(Problem("max_runtime", f"{team} allows at most {format_duration(longest)}{scope}."))
    collect_problems(lambda: secrets.values_for(job, spec))
    grants = collect_problems(lambda: volumes.grants_for(team, spec)) or {}
    job.output_volume = collect_problems(lambda: _output_volume(team, spec))
    collect_problems(lambda: linking.dependencies_for(job, spec))
    needed = [*(grant.volume_id for grant in grants.values()), job.output_volume_id, *inputs.volume_ids(job, spec)]
    job.demand = demand_of(spec, filter(None, needed), only_pool)
    refuse(problems + why_never_runs(job))
    return job


def session_defaults() -> dict[str, Any]:
    """A whole spec, so that a request for a session need only say what differs."""
    return {
        "name": "Session",
        "image": settings.SLIPWAY_SESSION_IMAGE,
        "framework": "none",
        "session": {},
        "roles": {"worker": {"gpus": 1}},
    }


def submit_session(data: object, user: Viewer, idempotency_key: str = "") -> Job:
    if isinstance(data, dict):
        data = _filled_in(data, session_defaults())
    if not parse(data, user).session:
        raise SpecError([Problem("session", "Leave this out, or submit the spec as a job.")])
    return submit(data, user, idempotency_key)


def team_for(spec: JobSpec, user: Viewer) -> Team:
    if spec.team and (team := Team.objects.visible_to(user).filter(slug=spec.team).first()):
        return team
    teams = {team.slug: team for team in Team.objects.joined_by(user)}
    if not spec.team and len(teams) == 1:
        return next(iter(teams.values()))
    if not teams:
        message = "Name the team to submit for." if user.is_superuser else "You are in no team yet. Ask a team's lead."
    elif spec.team:
        message = f"You are in no team {spec.team}. {suggest(spec.team, teams)}"
    else:
        message = f"You are in several teams. Name one of: {', '.join(teams)}."
    raise SpecError([Problem("team", message)])


def bundle_of(spec: JobSpec) -> Bundle | None:
    if not spec.files:
        return None
    archive = pack(spec.files)
    return Bundle(digest=hashlib.sha256(archive).hexdigest(), archive=archive)


def spec_of(source: Job | Template) -> dict[str, Any]:
    """The spec as it was given, with its files."""
    bundle = bytes(source.bundle.archive) if source.bundle else b""
    heavy.defer_if(lambda: is_large_bundle(bundle))
    files = unpack(bundle) if bundle else {}
    return dict(source.spec) | ({"files": {path: file_data(file) for path, file in files.items()}} if files else {})


def retry(job: Job, user: Viewer, idempotency_key: str = "", changes: Sequence[str] = ()) -> Job:
    """A new job, which starts from this one's outputs if it has kept any. `changes` are as for `--set`."""
    if not job.is_finished:
        raise Conflict(f"The job is {job.state}. Only one that has ended can be retried.")
    if job.files_removed_at:
        raise SpecError([Problem("files", f"{files_removed(job)} Submit it again with its files.")])
    spec = parse_spec(spec_of(job))
    data = (spec.with_workers(job.workers) if job.workers else spec).to_data()
    if job.output_volume_id and job.attempts.exclude(running_at=None).exists():
        data["resume_from"] = None if job.outputs_removed_at else job.pk
    try:
        data = with_changes(data, changes)
    except SlipwayError as error:
        raise SpecError(error.problems) from None
    return submit(data, user, idempotency_key)


def resize(job: Job, workers: int, user: Viewer) -> None:
    if job.is_finished or job.cancel_requested:
        raise Conflict(f"The job is {job.state}, so it cannot be resized.")
    if job.attempts.exclude(replicas_kept_until=None).filter(cause__in=keeping.CAUSES).exists():
        raise Conflict("The job has failed, so it cannot be resized.")
    spec = parse_spec(job.spec)
    try:
        resized = copy(job)
        resized.workers, resized.gpus = workers, spec.with_workers(workers).gpus
        refuse(why_never_runs(resized))
    except SpecError as error:
        raise SpecError(Problem("workers", problem.message) for problem in error.problems) from None
    if workers == (job.workers or spec.roles["worker"].replicas):
        lifecycle.drop_resize(job, f"{user} withdrew the resize.")
    else:
        lifecycle.request_resize(job, workers, user)


def _filled_in(data: dict[str, Any], defaults: dict[str, Any]) -> dict[str, Any]:
    filled = dict(data)
    for key, default in defaults.items():
        if data.get(key) is None:
            filled[key] = default
        elif isinstance(data[key], dict) and isinstance(default, dict):
            filled[key] = _filled_in(data[key], default)
    return filled


def _default_runtime(job: Job) -> timedelta | None:
    if job.is_session:
        return min(settings.SLIPWAY_SESSION_TIME, job.longest_runtime or timedelta.max)
    return job.team.default_runtime or job.longest_runtime


def _bad_patterns(spec: JobSpec) -> Iterator[Problem]:
    for name, pattern in spec.metrics.items():
        try:
            compiled(pattern)
        except ValueError as error:
            yield Problem(f"metrics.{name}", str(error))


def _disallowed_images(spec: JobSpec) -> Iterator[Problem]:
    allowed = settings.SLIPWAY_ALLOWED_REGISTRIES
    images = {f"roles.{name}.image" if role.image else "image": role.image for name, role in spec.roles.items()}
    for path, image in images.items():
        if allowed and (registry := registry_of(image or spec.image)) not in allowed:
            yield Problem(path, f"Images from {registry} are not allowed here. Use one from: {', '.join(allowed)}.")


def _output_volume(team: Team, spec: JobSpec) -> Volume | None:
    if not spec.resume_from:
        return volumes.output_volume(team) if spec.outputs else None
    source = team.jobs.filter(pk=spec.resume_from).select_related("output_volume").first()
    if source and source.output_volume and not source.outputs_removed_at:
        return source.output_volume
    message = f"The job {spec.resume_from} has kept no outputs." if source else f"{team} has no job {spec.resume_from}."
    raise SpecError([Problem("resume_from", message)])
