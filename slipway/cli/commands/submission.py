"""Commands that make jobs."""

from typing import Annotated, Any

import typer

from slipway.cli import progress
from slipway.cli.files import Exclude, Files, preview, print_summary, send_files, summary
from slipway.cli.terminal import AsJson, JobId, echo, echo_err, print_json
from slipway.client import Client
from slipway.prices import with_sign
from slipway.responses import Job
from slipway.selection import Selection, select
from slipway.spec import to_yaml
from slipway.spec_loader import load_spec, read_bytes

Document = Annotated[str, typer.Argument(help="YAML or JSON; - for standard input.", show_default=False)]
Changes = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change a field, as in roles.worker.gpus=2.")
]
Key = Annotated[str | None, typer.Option(help="Run again with the same key, the command makes nothing new.")]
Wait = Annotated[bool, typer.Option("--wait", help="Stay to the end. Exit 0: succeeded, 1: failed, 3: cancelled.")]
Follow = Annotated[bool, typer.Option("--follow", "-f", help="As --wait, and print the log.")]


def submit(
    file: Document,
    changes: Changes = None,
    files: Files = None,
    exclude: Exclude = None,
    wait: Wait = False,
    follow: Follow = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show what it would get, and submit nothing.")] = False,
    idempotency_key: Key = None,
    as_json: AsJson = False,
) -> None:
    """Submit a job, and print its id."""
    spec = load_spec(file, changes=changes or ())
    with Client() as client:
        if dry_run:
            return _dry_run(client, spec, select(files or (), exclude or ()), as_json)
        spec = send_files(client, spec, files, exclude)
        _report_submission(client, client.submit(spec, idempotency_key=idempotency_key), wait, follow, as_json)


def retry(
    job_id: JobId,
    changes: Changes = None,
    wait: Wait = False,
    follow: Follow = False,
    idempotency_key: Key = None,
    as_json: AsJson = False,
) -> None:
    """Submit a job that has ended again. The new one resumes from its outputs."""
    with Client() as client:
        job = client.retry(job_id, changes=changes or (), idempotency_key=idempotency_key)
        _report_submission(client, job, wait, follow, as_json)


def import_jobs(file: Document, as_json: AsJson = False) -> None:
    """Print a Kubeflow TFJob or PyTorchJob as a spec. What was not carried over goes to standard error."""
    with Client() as client:
        jobs = client.import_jobs(read_bytes(file))
    if as_json:
        return print_json({"jobs": jobs})
    echo("---\n".join(to_yaml(job["spec"]) for job in jobs).removesuffix("\n"))
    for job in jobs:
        for text in job["notes"]:
            echo_err(f"{job['spec'].get('name')}: {text}" if len(jobs) > 1 else text)


def _report_submission(client: Client, job: Job, wait: bool, follow: bool, as_json: bool) -> None:
    echo_err(f"Submitted {job['name']}: {client.url}/jobs/{job['id']}/")
    if not (as_json or follow):
        echo(job["id"])
    if wait or follow:
        job = progress.watch(client, job, logs=follow, as_json=as_json)
    if as_json:
        print_json({"kind": "job", **job} if follow else job, one_line=follow)
    if wait or follow:
        progress.exit_with_result(job)


def _dry_run(client: Client, spec: dict[str, Any], selection: Selection, as_json: bool) -> None:
    if as_json:
        return print_json(preview(client, spec, selection) | {"selection": summary(selection) if selection else None})
    if selection:  # first, since it explains a refusal for its size
        print_summary(selection)
        echo("")
    _print_preview(preview(client, spec, selection), list(spec.get("files") or ()))


def _print_preview(found: dict[str, Any], files: list[str]) -> None:
    echo(to_yaml(found["spec"]))
    if files:
        echo(f"Files ({len(files)}): {', '.join(files)}")
    reason = found["reason"]
    if found["starts_now"]:
        echo(f"It would start now. {reason['message']}")
    elif reason["code"] == "no_forecast":
        echo(reason["message"])
    else:
        echo(f"It would wait. {reason['message']}")
        echo(progress.wait_line(found))
    for each in found["placement"]["notes"]:
        echo(f"  {each['pool']}: {each['message']}")
    echo(f"Price: {with_sign(found['price_per_hour'], found.get('currency', ''))} an hour.")
    for warning in found["warnings"]:
        echo(warning)
