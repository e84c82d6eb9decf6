"""A running sandbox, as the end-to-end tests, the fault tests and the benchmarks use it."""

import json
import os
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from urllib.parse import urlencode

import httpx
import psycopg
import pytest
import yaml
from psycopg.rows import dict_row

from portal.sandbox import privileges
from portal.sandbox.api import Api
from portal.sandbox.files import write_private
from portal.sandbox.processes import tethered
from portal.sandbox.root.forwarder import CUT, HANG
from tests.e2e.waiting import wait_for

SLIPWAY = [sys.executable, "-c", "from portal.cli.entry import main; main()"]
_GROUPS = {"jobs": "/apis/batch/v1"}


def require_nodes():
    """Skip where nodes cannot run. In CI that would hide most of the suite, so there it fails."""
    try:
        privileges.check()
    except privileges.CannotRunNodes as error:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(str(error).splitlines()[0])


def environment(home, **variables):
    """A user's environment: without the settings that pytest's own Django runs on."""
    # Importing portal.asgi sets the last. A worker would then pool its connections, and leave its locks on them.
    ours = ("SLIPWAY_SECRET_KEY", "DJANGO_SETTINGS_MODULE", "SLIPWAY_WEB_PROCESS")
    return {**{k: v for k, v in os.environ.items() if k not in ours}, "SLIPWAY_HOME": str(home), **variables}


class Sandbox:
    COMMAND = (sys.executable, "-c", "from slipway.cli.entry import main; main()")

    def __init__(self, home, process=None):
        self.home, self.process = Path(home), process
        summary = json.loads((self.home / "sandbox.json").read_text())
        self.url, self.image, self.users = summary["url"], summary["image"], summary["users"]
        self.kubeconfigs, self.kubectl_path = summary["kubeconfigs"], summary["kubectl"]
        self.env = json.loads((self.home / "env.json").read_text())
        self.busybox_image = self.env.get("SLIPWAY_HELPER_IMAGE")
        self._clients, self._clusters, self._connection = {}, {}, None

    @classmethod
    @contextmanager
    def started(cls, home, *options, example=False, **variables):
        """Run `slipway sandbox` on a free port. It ends with this block, or with pytest if that is killed."""
        require_nodes()
        home.mkdir(parents=True, exist_ok=True)
        if not example:
            (home / "example-submitted").touch()
        (summary := home / "sandbox.json").unlink(missing_ok=True)
        output = home / "output.log"
        command, env = [*SLIPWAY, "sandbox", "--port=0", *options], environment(home, **variables)
        with output.open("w") as log, tethered(command, stdout=log, stderr=log, env=env) as process:
            try:
                wait_for(lambda: summary.exists() or process.poll() is not None, timeout=1800)
                assert process.poll() is None, f"The sandbox did not start:\n{output.read_text()}"
                with cls(home, process) as sandbox:
                    yield sandbox
            finally:
                process.terminate()
                with suppress(subprocess.TimeoutExpired):
                    process.wait(60)
                process.kill()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for client in (*self._clients.values(), *self._clusters.values()):
            client.close()
        if self._connection:
            self._connection.close()

    def api(self, user="vision-user"):
        if user not in self._clients or self._clients[user].is_closed:
            headers = {"Authorization": f"Bearer {self.users[user]['token']}"}
            self._clients[user] = httpx.Client(
                base_url=f"{self.url}/api/v1/", headers=headers, timeout=60, trust_env=False
            )
        return self._clients[user]

    def signed_in(self, user="vision-user"):
        """The environment in which COMMAND acts as this user."""
        return environment(self.home, SLIPWAY_URL=self.url, SLIPWAY_TOKEN=self.users[user]["token"])

    def database(self):
        """A kept connection, since making one costs as much as a request. It is replaced if PostgreSQL was killed."""
        with suppress(psycopg.OperationalError):
            if self._connection and self._connection.execute(""):
                return self._connection
        self._connection = psycopg.connect(self.env["DATABASE_URL"], autocommit=True, row_factory=dict_row)
        return self._connection

    @cached_property
    def minor_version(self):
        """Of Kubernetes, as its first cluster reports it."""
        version = json.loads(self.kubectl(next(iter(self.kubeconfigs)), "get", "--raw=/version"))
        return int(version["gitVersion"].split(".")[1])

    def kubectl_command(self, cluster):
        return [self.kubectl_path, f"--kubeconfig={self.kubeconfigs[cluster]}", f"--cache-dir={self.home}/kubectl"]

    def kubectl(self, cluster, *args, input=None):
        """Run with admin rights, and return the output. `input` may be text or a manifest."""
        text = json.dumps(input) if isinstance(input, dict) else input
        return _run([*self.kubectl_command(cluster), *args], input=text)

    def get(self, cluster, *args):
        return json.loads(self.kubectl(cluster, "get", *args, "--output=json"))

    def items(self, cluster, kinds, **query):
        """The objects of these kinds, in all namespaces. Tests poll it, and a start of kubectl costs too much."""
        if cluster not in self._clusters:
            kubeconfig = Path(self.kubeconfigs[cluster])
            url = yaml.safe_load(kubeconfig.read_text())["clusters"][0]["cluster"]["server"]
            self._clusters[cluster] = Api(url, kubeconfig.parent)
        return [
            item | {"resource": kind, "cluster": cluster}
            for kind in kinds.split(",")
            for item in self._clusters[cluster].items(f"{_GROUPS.get(kind, '/api/v1')}/{kind}?{urlencode(query)}")
        ]

    def manage(self, *args):
        return _run([*SLIPWAY, "manage", *args], env=environment(self.home))

    def shell(self, python_code):
        """Run code inside the portal, with its models imported, and return what it printed."""
        return self.manage("shell", "--verbosity=0", "--command", python_code)

    def cut(self, cluster):
        """Close the portal's connections to the cluster, old and new. `kubectl` still works."""
        write_private(self._fault(cluster), CUT)

    def hang(self, cluster):
        """Leave the portal's connections open and silent. What it sends arrives after `mend`."""
        write_private(self._fault(cluster), HANG)

    def mend(self, cluster):
        self._fault(cluster).unlink(missing_ok=True)

    def pid(self, process):
        """Of web, worker, beat, watcher, postgres or redis; a second copy is web-2, and so on."""

        def read():
            with suppress(FileNotFoundError):
                return int((self.home / "pids" / process).read_text())

        return wait_for(read)

    def kill(self, process):
        """SIGKILL it, and return once the supervisor has started another, which may not be ready yet."""
        pid = self.pid(process)
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
        wait_for(lambda: self.pid(process) != pid)

    def copies(self, process):
        return sorted(path.name for path in (self.home / "pids").glob(f"{process}*"))

    def kill_all(self, process):
        for copy in self.copies(process):
            self.kill(copy)

    def _fault(self, cluster):
        return self.home / "clusters" / cluster / "fault"


def _run(command, **options):
    result = subprocess.run(command, capture_output=True, text=True, timeout=300, **options)
    assert result.returncode == 0, f"{command} failed:\n{result.stdout}{result.stderr}"
    return result.stdout
