"""The whole command: start, kill, start again."""

import json
import stat
import subprocess
from pathlib import Path

import pytest

from tests.e2e.sandbox import SLIPWAY, Sandbox, environment
from tests.e2e.waiting import wait_for

pytestmark = pytest.mark.timeout(1800)  # the first run builds the images
SYSCTLS = ["vm/overcommit_memory", "kernel/panic", "kernel/panic_on_oops", "net/ipv4/ip_forward", "kernel/hostname"]


def host():
    settings = [Path("/proc/sys", name).read_text() for name in SYSCTLS]
    return settings, Path("/proc/self/mountinfo").read_text(), set(Path("/sys/class/net").iterdir())


def cgroups():
    return set(subprocess.getoutput("find /sys/fs/cgroup -maxdepth 6 -name 'slipway-*' -prune 2>/dev/null").split())


def cgroups_of(processes):
    """Not those of the shared sandbox, whose nodes come and go meanwhile."""
    memberships = subprocess.getoutput(f"ps -ww -o cgroup= -p {','.join(map(str, processes))}")
    return {path for path in cgroups() if Path(path).name in memberships}


def living():
    """Each living process's parent."""
    rows = map(str.split, subprocess.check_output(["ps", "-eo", "pid=,ppid=,stat="], text=True).splitlines())
    return {int(pid): int(parent) for pid, parent, state in rows if not state.startswith("Z")}


def descendants(pid):
    parents, family = living(), {pid}
    while more := {child for child, parent in parents.items() if parent in family} - family:
        family |= more
    return family


def progress(sandbox, job):
    job = sandbox.api().get(f"jobs/{job['id']}/").json()
    return job["state"], len(job["attempts"])


@pytest.mark.own_sandbox
def test_a_kill_leaves_nothing_behind_and_the_next_start_keeps_the_jobs(tmp_path):
    before = host()
    with Sandbox.started(tmp_path, example=True) as first:
        assert stat.S_IMODE((tmp_path / "sandbox.json").stat().st_mode) == 0o600
        (job,) = first.api().get("jobs/").json()["results"]
        wait_for(lambda: progress(first, job), 120, until=lambda seen: seen == ("running", 1))
        processes = descendants(first.process.pid)
        own = cgroups_of(processes)
        assert len(processes) > 20 and own
        assert host() == before
        first.process.kill()
        wait_for(lambda: (processes & set(living())) | (own & cgroups()), until=lambda left: not left)

    with Sandbox.started(tmp_path, example=True) as second:
        assert second.users == first.users
        assert [each["id"] for each in second.api().get("jobs/").json()["results"]] == [job["id"]]
        wait_for(lambda: progress(second, job), 180, until=lambda seen: seen == ("running", 2))
        processes = descendants(second.process.pid)
    assert (second.process.returncode, processes & set(living()), own & cgroups()) == (0, set(), set())


def test_a_second_portal_borrows_a_cluster_as_it_would_a_users_own(sandbox, tmp_path):
    kubeconfig = tmp_path / "kubeconfig"
    kubeconfig.write_text(json.loads((sandbox.home / "seed.json").read_text())["kubeconfigs"]["onprem"])
    images = {"SLIPWAY_EXAMPLE_IMAGE": sandbox.image, "SLIPWAY_HELPER_IMAGE": sandbox.busybox_image}
    command = [*SLIPWAY, "sandbox", "--port=0", "--once", f"--kubeconfig={kubeconfig}"]
    result = subprocess.run(command, env=environment(tmp_path / "second", **images), capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    assert "held-out accuracy: 0.9" in result.stdout
    assert not (tmp_path / "second/clusters").exists()
