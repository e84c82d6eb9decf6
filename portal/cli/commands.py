"""Replaces the client's placeholders for `slipway sandbox` and `slipway manage` with the real commands."""

import json
from pathlib import Path
from typing import Annotated

import typer

from portal.cli import launch
from portal.sandbox import versions
from slipway.cli.main import PASS_THROUGH, app


@app.command()
def sandbox(
    port: Annotated[
        int, typer.Option(min=0, max=65535, help="The portal's port on loopback; 0 takes a free one.")
    ] = 8000,
    once: Annotated[
        bool, typer.Option("--once", help="Run the example to its end, and exit 0 if it succeeded.")
    ] = False,
    kubeconfig: Annotated[
        Path | None,
        typer.Option(exists=True, dir_okay=False, resolve_path=True, help="Use this cluster, and start none."),
    ] = None,
    kubernetes: Annotated[
        str,
        typer.Option(
            envvar="SLIPWAY_SANDBOX_KUBERNETES", metavar="VERSION", help="The clusters' version, such as 1.30.3."
        ),
    ] = str(versions.DEFAULT),
) -> None:
    """Run a whole portal on this machine, with two real Kubernetes clusters. Its state is in $SLIPWAY_HOME."""
    options = {"port": port, "once": once, "kubeconfig": kubeconfig and str(kubeconfig), "kubernetes": kubernetes}
    launch.exec_module("portal.sandbox", [json.dumps(options)], {})


@app.command(context_settings=PASS_THROUGH, add_help_option=False)
def manage(context: typer.Context) -> None:
    """Run a Django management command: on the running sandbox, unless SLIPWAY_SECRET_KEY is set."""
    launch.manage(context.args)
