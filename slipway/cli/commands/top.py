"""What a job's replicas use."""

from typing import Annotated

import typer

from slipway.cli.terminal import AsJson, JobId, echo, local_time, print_json, print_table
from slipway.client import Client
from slipway.responses import Figures, ReplicaUse, Utilization
from slipway.utilization import format_figures, format_problems

_UNKNOWN = Figures(gpu=None, busy_gpus=None, gpu_memory=None, cpu=None, memory=None)


def top(
    job_id: JobId,
    attempt: Annotated[int | None, typer.Option(help="By default, the last that ran.")] = None,
    overall: Annotated[bool, typer.Option("--overall", help="Means and peaks, as for a job that has ended.")] = False,
    as_json: AsJson = False,
) -> None:
    """Show each replica's use of its GPUs, CPU and memory."""
    with Client() as client:
        found = client.utilization(job_id, attempt=attempt, samples=as_json)
    if as_json:
        return print_json(found)
    if found["attempt"] is None:
        return echo("The job has not run.")
    if removed_at := found.get("removed_at"):
        return echo(f"The figures were removed on {removed_at[:10]}, with the log.")
    overall = overall or not found["running"]
    mean, peak = ("MEAN ", "PEAK ") if overall else ("", "")
    print_table(
        ["REPLICA", f"{mean}GPU", f"{peak}BUSY GPUS", f"{peak}GPU MEMORY", f"{mean}CPU", f"{peak}MEMORY"],
        (_row(use, use["overall"] if overall else use["latest"] or _UNKNOWN) for use in found["replicas"]),
    )
    for remark in filter(None, _remarks(found)):
        echo(remark)


def _row(use: ReplicaUse, figures: Figures) -> list[str | None]:
    has = use["gpus"], use["gpu_memory_total"], use["cpu_requested"], use["memory_requested"]
    return [use["name"], *format_figures(figures, *has)]


def _remarks(found: Utilization) -> list[str]:
    remarks = [found["note"], "" if found["source"] else "Its cluster has no source of figures."]
    if idle := found["idle"]:
        fate = "stopped" if idle["action"] == "stop" else "preempted"
        due = f" It may be {fate} from {local_time(idle['due_at'])}." if idle["due_at"] else ""
        remarks.append(f"Its GPUs have been idle since {local_time(idle['since'])}.{due}")
    remarks += format_problems((use["name"], use["problem"]) for use in found["replicas"])
    return remarks + [hint["message"] for hint in found["hints"]]
