"""Runs one cluster, and cleans up after it however the supervisor ended."""

import hashlib
import json
import os
import signal
import subprocess
import sys

from portal.sandbox.errors import SandboxError
from portal.sandbox.files import locked
from portal.sandbox.processes import wait_until
from portal.sandbox.root.cgroups import Cgroup
from portal.sandbox.root.config import ClusterConfig
from portal.sandbox.root.namespaces import as_pid_one


def launch(config_file: str) -> int:
    config = ClusterConfig.load(config_file)
    os.environ.clear()
    os.environ.update(config.env)
    os.umask(0o022)
    with locked(config.folder.with_suffix(".lock")):  # the launcher of a killed sandbox may still be cleaning up
        cgroup = _make_cgroup(f"slipway-{hashlib.sha256(bytes(config.folder)).hexdigest()[:12]}")
        try:
            config.cgroup_file.write_text(json.dumps(cgroup.dumps()))
            return _import_images(config, config_file) or _run(
                as_pid_one("control_plane", config_file, *cgroup.dumps())
            )
        finally:
            wait_until(cgroup.remove, "the cluster's processes to end", timeout=30)
            _restore_ownership(config)


def _make_cgroup(name: str) -> Cgroup:
    own = Cgroup.own()
    if own.is_unified and own.holds_only_this_process():  # a scope that systemd made for us, and will remove
        own.child("launcher").create().join()
        own.delegate_controllers()
    cgroup = own.nearest_with_controllers().child(name)
    cgroup.remove()
    try:
        cgroup.create().delegate_controllers()
    except (OSError, SandboxError) as error:
        cgroup.remove()
        raise SandboxError(f"A cgroup for the nodes could not be made: {error}") from error
    return cgroup


def _import_images(config: ClusterConfig, config_file: str) -> int:
    for index, store in enumerate(config.image_stores):
        command = as_pid_one("image_store", config_file, str(index), own_network=True)
        with locked(store.with_name("import.lock")):
            if not store.exists() and (status := _run(command)):
                return status
    return 0


def _run(command: list[str]) -> int:
    process = subprocess.Popen(command)
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda *_: process.kill())
    return process.wait()


def _restore_ownership(config: ClusterConfig) -> None:
    """What pods wrote as root becomes the user's, who can then delete the sandbox's home."""
    owner = config.store.stat()
    if owner.st_uid:
        subprocess.run(["chown", "-hR", f"{owner.st_uid}:{owner.st_gid}", config.store])


if __name__ == "__main__":
    try:
        sys.exit(launch(sys.argv[1]))
    except SandboxError as error:
        sys.exit(str(error))
