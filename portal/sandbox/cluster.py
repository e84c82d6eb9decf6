"""The supervisor's handle on one cluster. Unlike the cluster itself, it needs no root."""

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
from portal.sandbox.root.cgroups import Cgroup
from portal.sandbox.root.config import API_PORT, GATEWAY, ClusterConfig
from slipway.slowdown import SLOWDOWN

_LAUNCHER_LOG = "keeper.log"


class Cluster:
    def __init__(self, config: ClusterConfig, launcher: subprocess.Popen[bytes]) -> None:
        self.name = config.folder.name
        self.kubeconfig = config.folder / "admin.kubeconfig"
        self.kubectl = config.kubernetes / "bin/kubectl"
        self.logs = config.logs
        self.booted: set[str] = set()
        self._config, self._launcher = config, launcher

    @contextmanager
    def connected(self) -> Iterator[None]:
        """Wait for the API server."""
        ports = self._config.folder / "ports.json"
        wait_until(lambda: self.check() or ports.exists(), f"cluster {self.name}", timeout=900)
        write_private(self.kubeconfig, _kubeconfig(self._config.folder, self._url("admin")))
        with closing(self.api):
            yield

    @cached_property
    def api(self) -> Api:
        return Api(self._url("admin"), self._config.folder)

    @cached_property
    def cgroup(self) -> Cgroup:
        return Cgroup.loads(json.loads(self._config.cgroup_file.read_text()))

    def check(self) -> bool:
        if self._launcher.poll() is not None:
            raise SandboxError(f"Cluster {self.name} has stopped.{tail(self._config.logs / _LAUNCHER_LOG)}")
        return False

    def apply(self, *manifests: Path | Object) -> None:
        file = self._config.folder / "applied.yaml"
        file.write_text("\n---\n".join(m.read_text() if isinstance(m, Path) else json.dumps(m) for m in manifests))
        self.run("apply", "--server-side", "--validate=false", f"--filename={file}")

    def run(self, *arguments: str) -> str:
        return run(
            self.kubectl, f"--kubeconfig={self.kubeconfig}", f"--cache-dir={self._config.folder}/cache", *arguments
        )

    def set_running_nodes(self, nodes: set[str]) -> None:
        """Have exactly these nodes running."""
        commands = [f"halt {name}\n" for name in self.booted - nodes] + [
            f"boot {name}\n" for name in nodes - self.booted
        ]
        assert self._launcher.stdin
        with suppress(BrokenPipeError):  # check() reports it
            self._launcher.stdin.write("".join(commands).encode())
        self.booted = nodes

    def portal_kubeconfig(self) -> str:
        """The access manifest's token and nothing more, through the forwarder that tests can cut."""
        path = "/api/v1/namespaces/slipway-system/secrets/slipway-token"
        wait_until(lambda: self.api.get(path).get("data"), f"the portal's token on {self.name}")
        token = base64.b64decode(self.api.get(path)["data"]["token"]).decode()
        return _kubeconfig(self._config.folder, self._url("portal"), token)

    def _url(self, forwarder: str) -> str:
        return f"https://127.0.0.1:{json.loads((self._config.folder / 'ports.json').read_text())[forwarder]}"


@contextmanager
def started(config: ClusterConfig, as_root: list[str]) -> Iterator[Cluster]:
    """Start an empty cluster, without waiting for it."""
    for folder in (config.folder, config.logs):
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    pki.write(config.folder)
    write_private(config.folder / "inner.kubeconfig", _kubeconfig(config.folder, f"https://{GATEWAY}:{API_PORT}"))
    python = ["env", f"SLIPWAY_SLOWDOWN={SLOWDOWN}", sys.executable, "-B"]  # sudo lets no variable through
    with (config.logs / _LAUNCHER_LOG).open("w") as log:
        launcher = subprocess.Popen(
            [*as_root, *python, "-m", "portal.sandbox.root.launcher", config.save()],
            stdin=subprocess.PIPE,  # when it closes, for whatever reason, the cluster ends
            stdout=log,
            stderr=log,
            bufsize=0,
            cwd=Path(__file__).parents[2],
            process_group=0,  # out of Ctrl-C's way, yet on the terminal where sudo was granted
        )
    with launcher:
        yield Cluster(config, launcher)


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
