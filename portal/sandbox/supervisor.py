"""Starts a whole sandbox in order, and stops it in reverse."""

import json
import logging
import platform
import shutil
import time
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from portal.sandbox import clusters, example, exporter, portal_processes, privileges, services
from portal.sandbox.api import Object
from portal.sandbox.cluster import Cluster
from portal.sandbox.errors import SandboxError
from portal.sandbox.files import locked, write_private
from portal.sandbox.home import Home
from portal.sandbox.versions import KubernetesVersion
from slipway.slowdown import stretched

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Sandbox:
    home: Home
    summary: dict[str, Any]  # as in sandbox.json
    clusters: list[Cluster]

    def check(self) -> None:
        for cluster in self.clusters:
            cluster.check()


def supervise(home: Home, port: int, once: bool, kubeconfig: str | None, kubernetes: str) -> bool:
    """Run until interrupted or, with `once`, until the example ends. True if it succeeded."""
    with ExitStack() as stack:
        sandbox = _start(stack, home, port, kubeconfig, KubernetesVersion.parse(kubernetes))
        _log_sign_ins(sandbox)
        summary = sandbox.summary
        api = stack.enter_context(example.client(summary["url"], summary["users"]["vision-user"]["token"]))
        submitted = home.path / "example-submitted"
        if once or not submitted.exists():
            try:
                job_id = example.submit(api, summary["image"], may_lack_gpus=bool(kubeconfig))
            except SandboxError as error:
                if once:
                    raise
                log.warning("%s", error)
            else:
                submitted.touch()
                log.info("Submitted an example as vision-user: job %s", job_id)
        write_private(home.summary, json.dumps(summary, indent=2))
        if once:
            return example.follow(api, job_id, sandbox.check)
        log.info("Ctrl-C stops the sandbox.")
        while True:
            sandbox.check()
            time.sleep(0.5)


def _start(stack: ExitStack, home: Home, port: int, kubeconfig: str | None, version: KubernetesVersion) -> Sandbox:
    portal_processes.copies()
    _lock_home(stack, home)
    listener = stack.enter_context(portal_processes.listen(port))
    url = f"http://127.0.0.1:{listener.getsockname()[1]}"
    if not kubeconfig:
        privileges.check()
    own = [] if kubeconfig else stack.enter_context(clusters.started(home, version))

    log.info("Starting PostgreSQL and Redis")
    database = stack.enter_context(services.postgres(home.path / "postgres", home.path))
    redis = stack.enter_context(services.redis(home.path / "redis", home.path))
    env = portal_processes.environment(home, url, database, redis, embedded_clusters=not kubeconfig)
    write_private(home.environment, json.dumps(env, indent=2))
    portal_processes.manage("migrate", env)

    seed_data: Object = {"kubeconfig_file": kubeconfig}
    if own:
        seed_data = stack.enter_context(clusters.configured(*own))
        if platform.machine() == "x86_64":  # conda-forge has no other Prometheus for Linux
            seed_data["prometheus"] = _start_prometheus(stack, home, own)
    write_private(home.seed_data, json.dumps(seed_data))
    if findings := portal_processes.manage("seed_sandbox", env).strip():
        log.info("%s", findings)

    log.info("Starting the portal")
    stack.enter_context(portal_processes.serving(home, listener, env))
    summary: Object = {
        "url": url,
        "image": env["SLIPWAY_EXAMPLE_IMAGE"],
        "kubectl": str(own[0].kubectl) if own else shutil.which("kubectl"),
        "users": json.loads(home.users.read_text()),
        "kubeconfigs": {"own": kubeconfig} if kubeconfig else {each.name: str(each.kubeconfig) for each in own},
    }
    return Sandbox(home, summary, own)


def _start_prometheus(stack: ExitStack, home: Home, own: list[Cluster]) -> str:
    targets = [{"targets": [f"127.0.0.1:{stack.enter_context(exporter.serving(own))}"]}]
    scrape = {"job_name": "stand-in", "scrape_interval": f"{stretched(5)}s", "static_configs": targets}
    return stack.enter_context(services.prometheus(home.path / "prometheus", [scrape], home.path))


def _lock_home(stack: ExitStack, home: Home) -> None:
    try:
        home.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        stack.enter_context(locked(home.path / "sandbox.lock", wait=False))
    except BlockingIOError:
        advice = "Stop it, or set SLIPWAY_HOME to another folder."
        raise SandboxError(f"A sandbox is already running in {home.path}. {advice}") from None
    except OSError as error:
        raise SandboxError(f"{home.path} cannot be the sandbox's home: {error.strerror}.") from error
    _remove_runtime_files(home)
    stack.callback(_remove_runtime_files, home)


def _remove_runtime_files(home: Home) -> None:
    stale: list[Path] = [home.summary, home.environment, home.seed_data, *home.path.glob("pids/*")]
    for file in stale:
        file.unlink(missing_ok=True)


def _log_sign_ins(sandbox: Sandbox) -> None:
    log.info("\nSlipway is ready at %s\n", sandbox.summary["url"])
    for name, user in sandbox.summary["users"].items():
        log.info("  %-12s password %s", name, user["password"])
    log.info("\nAPI tokens and kubeconfigs: %s\nLogs: %s", sandbox.home.summary, sandbox.home.path / "logs")
    if sandbox.clusters:
        log.info("GPUs are simulated: training runs on the CPU. Pods cannot reach outside networks.")
