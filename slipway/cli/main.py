"""The `slipway` command."""

from collections.abc import Mapping
from typing import Annotated, Any

import typer

from slipway.cli.commands import (
    account,
    browser_apps,
    compare,
    diff,
    exec,
    goodput,
    jobs,
    outputs,
    overviews,
    ports,
    results,
    secrets,
    sessions,
    stacks,
    submission,
    sweeps,
    top,
    usage,
)
from slipway.cli.entry import run_portal_command
from slipway.cli.terminal import echo, report_errors, show_notices
from slipway.version import full_version

app = typer.Typer(help="Distributed training on Kubernetes.", no_args_is_help=True, pretty_exceptions_enable=False)


def _print_version(wanted: bool) -> None:
    if wanted:
        echo(f"slipway {full_version()}")
        raise typer.Exit


@app.callback()
def options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version and exit.")
    ] = False,
) -> None:
    show_notices()


def _add(group: typer.Typer, commands: Mapping[str, Any]) -> typer.Typer:
    for name, command in commands.items():
        group.command(name)(report_errors(command))
    return group


_add(
    app,
    {
        "login": account.login,
        "logout": account.logout,
        "submit": submission.submit,
        "shell": sessions.shell,
        "jupyter": browser_apps.jupyter,
        "list": jobs.list_jobs,
        "show": jobs.show,
        "wait": jobs.wait,
        "events": jobs.events,
        "logs": results.logs,
        "metrics": results.metrics,
        "compare": compare.compare,
        "diff": diff.diff,
        "tensorboard": browser_apps.tensorboard,
        "top": top.top,
        "exec": exec.execute,
        "stacks": stacks.stacks,
        "port-forward": ports.port_forward,
        "ssh-config": ports.ssh_config,
        "download": outputs.download,
        "cat": outputs.cat,
        "cancel": jobs.cancel,
        "retry": submission.retry,
        "resize": jobs.resize,
        "update": jobs.update,
        "queue": overviews.queue,
        "clusters": overviews.clusters,
        "quota": account.quota,
        "usage": usage.usage,
        "efficiency": usage.efficiency,
        "goodput": goodput.goodput,
        "import": submission.import_jobs,
    },
)
app.command(hidden=True)(report_errors(ports.ssh_proxy))
_SWEEP = {"submit": sweeps.submit, "list": sweeps.list_sweeps, "show": sweeps.show, "cancel": sweeps.cancel}
app.add_typer(_add(typer.Typer(no_args_is_help=True), _SWEEP), name="sweep", help="Run a job for many values.")
_SECRETS = {"list": secrets.list_secrets, "set": secrets.set_secret, "remove": secrets.remove_secret}
app.add_typer(_add(typer.Typer(no_args_is_help=True), _SECRETS), name="secrets", help="Keep secrets for jobs.")


# The portal implements these two, and parses their arguments.
PASS_THROUGH = {"allow_extra_args": True, "ignore_unknown_options": True}


@app.command(context_settings=PASS_THROUGH, add_help_option=False)
def sandbox() -> None:
    """Run a whole portal on this machine. Needs the portal installed."""
    run_portal_command("sandbox")


@app.command(context_settings=PASS_THROUGH, add_help_option=False)
def manage() -> None:
    """Run a Django management command. Needs the portal installed."""
    run_portal_command("manage")
