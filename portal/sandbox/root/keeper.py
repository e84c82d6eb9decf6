"""Runs one cluster, and tidies up after it however the supervisor ended."""

import hashlib
import os
import signal
import subprocess
import sys

from portal.sandbox.errors import SandboxError
from portal.sandbox.files import locked
from portal.sandbox.processes import wait_until
from portal.sandbox.root.cgroups import Cgroup
from portal.sandbox.root.namespaces import as_process_one
from portal.sandbox.root.plan import Plan


def keep(plan_file: str) -> int:
    plan = Plan.load(plan_file)
    os.environ.clear()
    os.environ.update(plan.env)
    os.umask(0o022)
    with locked(plan.folder.with_suffix(".lock")):  # the keeper of a killed sandbox may still be tidying
        cgroup = _make_cgroup(f"slipway-{hashlib.sha256(bytes(plan.folder)).hexdigest()[:12]}")
        try:
            return _import_images(plan, plan_file) or _run(as_process_one("control_plane", plan_file, *cgroup.dumps()))
        finally:
            wait_until(cgroup.remove, "the cluster's processes to end", timeout=30)
            _give_back(plan)


def _make_cgroup(name: str) -> Cgroup:
    own = Cgroup.own()
    if own.is_unified and own.holds_only_this_process():  # a scope that systemd made for us, and will remove
        own.child("keeper").create().join()
        own.hand_down()
    cgroup = own.child(name)
    cgroup.remove()
    try:
        cgroup.create().hand_down()
    except (OSError, SandboxError) as error:
        cgroup.remove()
        raise SandboxError(f"A cgroup for the nodes could not be made: {error}") from error
    return cgroup


def _import_images(plan: Plan, plan_file: str) -> int:
    with locked(plan.images / "import.lock"):
        return 0 if plan.image_store.exists() else _run(as_process_one("image_store", plan_file, own_network=True))


def _run(command: list[str]) -> int:
    process = subprocess.Popen(command)
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda *_: process.kill())
    return process.wait()


def _give_back(plan: Plan) -> None:
    """What pods wrote as root becomes the user's, who can then delete the sandbox's home."""
    owner = plan.store.stat()
    if owner.st_uid:
        subprocess.run(["chown", "-hR", f"{owner.st_uid}:{owner.st_gid}", plan.store])


if __name__ == "__main__":
    try:
        sys.exit(keep(sys.argv[1]))
    except SandboxError as error:
        sys.exit(str(error))
