"""Commands that show and change jobs."""

from datetime import timedelta
from itertools import islice
from typing import Annotated, Any

import typer

from slipway import spread
from slipway.cli import progress
from slipway.cli.commands import goodput
from slipway.cli.terminal import AsJson, JobId, echo, echo_err, figure, local_time, print_json, print_table, read_moment
from slipway.client import Client
from slipway.errors import SlipwayError
from slipway.goodput import format_gpu_hours
from slipway.prices import with_sign
from slipway.responses import Attempt, Event, Job, Neighbour, Replica
from slipway.spec import to_yaml
from slipway.text import counted, describe_source
from slipway.units import format_duration

Limit = Annotated[int, typer.Option(min=1, max=10**9, help="At most this many.")]
JobIds = Annotated[list[str], typer.Argument(metavar="JOB...", help="Their ids.", show_default=False)]


def list_jobs(
    search: Annotated[
        str | None, typer.Argument(help="Words of the name, or the start of an id.", show_default=False)
    ] = None,
    state: Annotated[list[str] | None, typer.Option(help="Such as running, or unfinished.")] = None,
    team: Annotated[str | None, typer.Option(help="Only this team's.")] = None,
    owner: Annotated[str | None, typer.Option(help="A username, or me.")] = None,
    sweep: Annotated[str | None, typer.Option(help="Only this sweep's.")] = None,
    tag: Annotated[list[str] | None, typer.Option(help="Only those with this tag. Repeat it to need several.")] = None,
    since: Annotated[str | None, typer.Option(help="Submitted from then on: 2d, or 2026-01-31.")] = None,
    until: Annotated[str | None, typer.Option(help="Submitted before then.")] = None,
    metric: Annotated[str | None, typer.Option(help="Also show the last value of this curve.")] = None,
    limit: Limit = 30,
    as_json: AsJson = False,
) -> None:
    """List your teams' jobs, newest first."""
    states = [word for words in state or () for word in words.lower().split(",")]
    filters: dict[str, Any] = {"state": states, "team": team, "owner": owner, "sweep": sweep, "tag": tag}
    filters |= {"created_after": read_moment("--since", since), "created_before": read_moment("--until", until)}
    with Client() as client:
        jobs = list(islice(client.jobs(search=search, metric=metric, replicas=as_json, **filters), limit + 1))
    print_json(jobs[:limit]) if as_json else _print_jobs(jobs[:limit], metric)
    if len(jobs) > limit:
        echo_err(f"There are more than these {limit}. Raise --limit to see them.")


def show(
    job_id: JobId,
    spec: Annotated[bool, typer.Option("--spec", help="Only its spec, with files, to change and submit.")] = False,
    as_json: AsJson = False,
) -> None:
    """Show a job: its state and why, its attempts, and what made it fail."""
    with Client() as client:
        job = client.job(job_id)
    if spec and (removed_at := job.get("files_removed_at")):
        echo_err(f"The job's files were removed on {removed_at[:10]}, so this spec lacks them.")
    if as_json:
        print_json(job["spec"] if spec else job)
    elif spec:
        echo(to_yaml(job["spec"]).removesuffix("\n"))
    else:
        _describe(job)


def cancel(job_ids: JobIds, as_json: AsJson = False) -> None:
    """Cancel jobs."""
    with Client() as client:
        for job in map(client.cancel, job_ids):
            print_json(job, one_line=True) if as_json else echo(f"{job['id']} {_after_cancel(job)}")


def resize(job_id: JobId, workers: Annotated[int, typer.Argument(show_default=False)], as_json: AsJson = False) -> None:
    """Restart a job with another number of workers. Nothing stops until they fit."""
    with Client() as client:
        job = client.resize(job_id, workers)
    if as_json:
        print_json(job)
    elif job["wanted_workers"]:
        echo(f"{job['id']} gets {counted(workers, 'worker')} as soon as the new size fits.")
    else:
        echo(f"{job['id']} has {counted(workers, 'worker')}.")


def update(
    job_id: JobId,
    max_runtime: Annotated[str | None, typer.Option(help="Such as 12h. It counts from the attempt's start.")] = None,
    priority: Annotated[str | None, typer.Option(help="low, normal or high.")] = None,
    name: Annotated[str | None, typer.Option(help="A new name.")] = None,
    tag: Annotated[list[str] | None, typer.Option(help="Add this tag.")] = None,
    untag: Annotated[list[str] | None, typer.Option(help="Remove this tag.")] = None,
    as_json: AsJson = False,
) -> None:
    """Change a job's time limit, priority, name or tags, also while it runs."""
    if (max_runtime, priority, name) == (None, None, None) and not (tag or untag):
        raise SlipwayError("Say what to change: --max-runtime, --priority, --name, --tag or --untag.")
    added, removed = ([word for words in given or () for word in words.split(",")] for given in (tag, untag))
    with Client() as client:
        job = client.update(
            job_id, name=name, priority=priority, max_runtime=max_runtime, add_tags=added, remove_tags=removed
        )
    print_json(job) if as_json else echo(f"{job['name']} ({job['id']})\n{_settings(job)}")


def wait(job_ids: JobIds, as_json: AsJson = False) -> None:
    """Wait until the jobs have ended. Exit 0: all succeeded, 1: one failed, 3: one was cancelled."""
    states = set()
    with Client() as client:
        for found in [client.job(job_id) for job_id in job_ids]:  # a wrong id is refused before any wait
            job = client.wait(found["id"])
            states.add(job["state"])
            print_json(job, one_line=True) if as_json else echo(f"{job['id']} {_status(job)}")
    raise typer.Exit(next(progress.EXIT_STATUSES[s] for s in ("failed", "cancelled", "succeeded") if s in states))


def events(
    job_id: JobId,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Go on until the job ends.")] = False,
    as_json: AsJson = False,
) -> None:
    """List what has happened to a job."""
    with Client() as client:
        if follow:
            for event in client.follow(client.job(job_id)["id"], logs=False):
                if event["kind"] == "state":
                    print_json(event, one_line=True) if as_json else echo(_event_line(event))
        else:
            found = client.events(job_id)
            print_json(found) if as_json else echo("\n".join(map(_event_line, found)))


def _event_line(event: Event) -> str:
    return f"{local_time(event['at'], seconds=True)}  {event['state']:9}  {event['message']}"


def _print_jobs(jobs: list[Job], metric: str | None) -> None:
    has_tags = any(job.get("tags") for job in jobs)
    rows = (
        [
            *(job["id"], job["state"], job["team"], job["owner"], job["gpus"]),
            *(local_time(job["created_at"]), _run_time(job)),
            *[figure(job.get("metric_value"))] * bool(metric),
            *[",".join(job.get("tags", ())) or None] * has_tags,
            job["name"],
        ]
        for job in jobs
    )
    chosen = [*filter(None, [metric]), *["TAGS"] * has_tags]
    print_table(["ID", "STATE", "TEAM", "OWNER", "GPUS", "SUBMITTED", "RAN", *chosen, "NAME"], rows)


def _run_time(job: Job) -> str | None:
    return None if (seconds := job.get("run_seconds")) is None else format_duration(timedelta(seconds=seconds))


def _settings(job: Job) -> str:
    tags = ", ".join(job["tags"]) or "none"
    return f"Time limit: {job['max_runtime'] or 'none'}. Priority: {job['priority']}. Tags: {tags}."


def _print_neighbours(title: str, neighbours: list[Neighbour]) -> None:
    if neighbours:
        echo(f"\n{title}")
        rows = ([n["id"], n["kind"], n["state"], n["when"], n["input_path"], n["name"]] for n in neighbours)
        print_table(["ID", "KIND", "STATE", "WHEN", "INPUT", "NAME"], rows)


def _status(job: Job) -> str:
    return f"{job['state']}: {job['reason']['message']}"


def _after_cancel(job: Job) -> str:
    if job["state"] == "stopping" and job["attempts"][-1].get("replicas_kept_until"):
        return "stopping: It had failed, and its replicas are kept no longer."
    if job["state"] == "stopping" and job["reason"]["code"] != "cancelled":  # the reason is that of the first stop
        return "stopping: Cancelled. It was stopping already, and will not start again."
    return _status(job)


def _describe(job: Job) -> None:
    echo(f"{job['name']} ({job['id']})\n{_status(job)}")
    if job["state"] == "queued":
        echo(progress.wait_line(job))
    elif job["attempts"] and not job["attempts"][-1]["outcome"]:
        for line in progress.attempt_warnings(job):
            echo(line)
    elif job["state"] == "stopping" and job.get("failure") and (kept := job["attempts"][-1].get("replicas_kept_until")):
        echo(f"Until {local_time(kept)}: slipway exec {job['id']} gets you in, and slipway cancel frees its GPUs.")
    if job["stale"]:
        echo("Its cluster does not answer, so this is what was last seen.")
    if job["wanted_workers"]:
        echo(f"A resize to {counted(job['wanted_workers'], 'worker')} waits. The timeline on the job's page says why.")
    if failure := job.get("failure"):
        echo("\n".join(progress.failure_lines(failure)))
    echo(f"\nSubmitted by {job['owner']} for {job['team']} at {local_time(job['created_at'])}.")
    if source := job.get("source"):
        echo(f"Source: {describe_source(source)}.")
    cost = with_sign(job["cost"], job.get("currency", ""))
    echo(f"GPUs: {job['gpus']}. GPU-hours: {format_gpu_hours(job['gpu_hours'])}. Cost: {cost}.")
    if "priority" in job:  # older portals send none
        echo(_settings(job) + (f" Run time: {ran}." if (ran := _run_time(job)) else ""))
    if (shares := job.get("goodput")) and shares["gpu_hours"]:
        goodput.describe(shares)
    _print_neighbours("Before it:", job.get("upstream", []))
    _print_neighbours("After it:", job.get("downstream", []))
    for attempt in job["attempts"]:
        _describe_attempt(attempt, in_full=attempt is job["attempts"][-1])


def _describe_attempt(attempt: Attempt, *, in_full: bool) -> None:
    echo(f"\nAttempt {attempt['number']} in {attempt['cluster']}/{attempt['pool']}. {attempt['message']}".rstrip())
    if in_full:
        if levels := attempt.get("spread"):
            echo(f"  Spread over {spread.describe(levels)}.")
        for digest in sorted({digest for r in attempt["replicas"] if (digest := r.get("image_digest"))}):
            echo(f"  Image: {digest}")
        for each in attempt["placement_notes"]:
            echo(f"  {each['pool']}: {each['message']}")
        rows = (
            [r["name"], r["state"], r["node"] or None, _last_output(r), r["exit_code"], r["reason"]]
            for r in attempt["replicas"]
        )
        print_table(["REPLICA", "STATE", "NODE", "LAST OUTPUT", "EXIT", "REASON"], rows)


def _last_output(replica: Replica) -> str | None:
    moment = replica.get("printed_at")
    return local_time(moment, seconds=True) if moment else None
