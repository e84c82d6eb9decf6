"""One cluster, as the unprivileged supervisor holds it."""

import base64
import json
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import cached_property
from pathlib import Path

from portal.sandbox import pki
from portal.sandbox.api import Api, Object
from portal.sandbox.errors import SandboxError
from portal.sandbox.files import write_private
from portal.sandbox.processes import run, tail, wait_until
from portal.sandbox.root.plan import API_PORT, HUB, Plan


class Cluster:
    def __init__(self, plan: Plan, keeper: subprocess.Popen[bytes]) -> None:
        self.name = plan.folder.name
        self.kubeconfig = plan.folder / "admin.kubeconfig"
        self.kubectl = plan.kubernetes / "bin/kubectl"
        self.logs = plan.logs
        self.booted: set[str] = set()
        self._plan, self._keeper = plan, keeper

    @contextmanager
    def connected(self) -> Iterator[None]:
        """Wait for the API server."""
        ports = self._plan.folder / "ports.json"
        wait_until(lambda: self.check() or ports.exists(), f"cluster {self.name}", timeout=900)
        write_private(self.kubeconfig, _kubeconfig(self._plan.folder, self._url("admin")))
        with closing(self.api):
            yield

    @cached_property
    def api(self) -> Api:
        return Api(self._url("admin"), self._plan.folder)

    def check(self) -> bool:
        if self._keeper.poll() is not None:
            raise SandboxError(f"Cluster {self.name} has stopped.{tail(self._plan.logs / 'keeper.log')}")
        return False

    def apply(self, *manifests: Path | Object) -> None:
        file = self._plan.folder / "applied.yaml"
        file.write_text("\n---\n".join(m.read_text() if isinstance(m, Path) else json.dumps(m) for m in manifests))
        self.run("apply", "--server-side", "--validate=false", f"--filename={file}")

    def run(self, *arguments: str) -> str:
        return run(
            self.kubectl, f"--kubeconfig={self.kubeconfig}", f"--cache-dir={self._plan.folder}/cache", *arguments
        )

    def power(self, nodes: set[str]) -> None:
        """Have exactly these nodes running."""
        orders = [f"halt {name}\n" for name in self.booted - nodes] + [f"boot {name}\n" for name in nodes - self.booted]
        assert self._keeper.stdin
        with suppress(BrokenPipeError):  # check() reports it
            self._keeper.stdin.write("".join(orders).encode())
        self.booted = nodes

    def portal_kubeconfig(self) -> str:
        """The access manifest's token and nothing more, through the forwarder that tests can cut."""
        path = "/api/v1/namespaces/slipway-system/secrets/slipway-token"
        wait_until(lambda: self.api.get(path).get("data"), f"the portal's token on {self.name}")
        token = base64.b64decode(self.api.get(path)["data"]["token"]).decode()
        return _kubeconfig(self._plan.folder, self._url("portal"), token)

    def _url(self, forwarder: str) -> str:
        return f"https://127.0.0.1:{json.loads((self._plan.folder / 'ports.json').read_text())[forwarder]}"


@contextmanager
def started(plan: Plan, as_root: list[str]) -> Iterator[Cluster]:
    """Start an empty cluster, without waiting for it."""
    for folder in (plan.folder, plan.logs):
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    pki.write(plan.folder)
    write_private(plan.folder / "inner.kubeconfig", _kubeconfig(plan.folder, f"https://{HUB}:{API_PORT}"))
    with (plan.logs / "keeper.log").open("w") as log:
        keeper = subprocess.Popen(
            [*as_root, sys.executable, "-B", "-m", "portal.sandbox.root.keeper", plan.save()],
            stdin=subprocess.PIPE,  # when it closes, for whatever reason, the cluster ends
            stdout=log,
            stderr=log,
            bufsize=0,
            cwd=Path(__file__).parents[2],
            process_group=0,  # out of Ctrl-C's way, yet on the terminal where sudo was granted
        )
    with keeper:
        yield Cluster(plan, keeper)


def _kubeconfig(credentials: Path, server: str, token: str = "") -> str:
    authority, admin = (
        base64.b64encode((credentials / name).read_bytes()).decode() for name in ("ca.pem", "admin.pem")
    )
    user = {"token": token} if token else {"client-certificate-data": admin, "client-key-data": admin}
    return json.dumps(
        {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "sandbox", "cluster": {"server": server, "certificate-authority-data": authority}}],
            "users": [{"name": "sandbox", "user": user}],
            "contexts": [{"name": "sandbox", "context": {"cluster": "sandbox", "user": "sandbox"}}],
            "current-context": "sandbox",
        },
        indent=2,
    )
