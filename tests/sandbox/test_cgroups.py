"""Plain folders stand in for the kernel's cgroup v2 files here."""

from pathlib import Path

import pytest

from portal.sandbox.errors import SandboxError
from portal.sandbox.root.cgroups import UNIFIED, Cgroup

V2 = "30 24 0:26 / /sys/fs/cgroup rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate"
HYBRID = """31 30 0:27 / /sys/fs/cgroup/unified rw - cgroup2 cgroup2 rw
32 30 0:28 / /sys/fs/cgroup/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct
33 30 0:29 /docker/abc /sys/fs/cgroup/memory rw - cgroup cgroup rw,memory"""


def test_v2_has_one_folder():
    cgroup = Cgroup.locate("0::/system.slice/run-1.scope", V2)
    assert cgroup.folders == {UNIFIED: Path("/sys/fs/cgroup/system.slice/run-1.scope")}


def test_v1_has_a_folder_for_each_mounted_hierarchy_also_inside_a_container():
    cgroup = Cgroup.locate("3:rdma:/\n2:memory:/docker/abc/shell\n1:cpu,cpuacct:/\n0::/", HYBRID)
    assert cgroup.folders == {
        "memory": Path("/sys/fs/cgroup/memory/shell"),
        "cpu,cpuacct": Path("/sys/fs/cgroup/cpu,cpuacct"),
    }
    assert Cgroup.loads(cgroup.dumps()) == cgroup


def test_v2_hands_every_controller_down(tmp_path):
    (tmp_path / "cgroup.controllers").write_text("cpu io memory pids\n")
    Cgroup({UNIFIED: tmp_path}).delegate_controllers()
    assert (tmp_path / "cgroup.subtree_control").read_text() == "+cpu +io +memory +pids"


def test_v2_names_the_controllers_that_it_lacks(tmp_path):
    (tmp_path / "cgroup.controllers").write_text("pids\n")
    with pytest.raises(SandboxError, match="cpu, memory"):
        Cgroup({UNIFIED: tmp_path}).delegate_controllers()


@pytest.fixture
def top(tmp_path):
    """As in a container: it has the controllers, and has handed none down."""
    for folder, controllers in ((tmp_path, "cpu memory pids"), (tmp_path / "init", "")):
        folder.mkdir(exist_ok=True)
        (folder / "cgroup.controllers").write_text(controllers)
        (folder / "cgroup.subtree_control").write_text("")
    return tmp_path


@pytest.mark.parametrize("own", [".", "init"])
def test_v2_without_systemd_uses_the_cgroup_that_hands_controllers_down_or_says_how_to_get_one(top, own):
    cgroup = Cgroup({UNIFIED: top / own})
    with pytest.raises(SandboxError, match=f"sudo sh -c 'cd {top};"):
        cgroup.nearest_with_controllers()
    (top / "cgroup.subtree_control").write_text("cpu memory pids")
    assert cgroup.nearest_with_controllers() == Cgroup({UNIFIED: top})


def test_v2_without_systemd_never_leaves_the_limits_of_a_container_for_its_parent(top):
    (top / "cgroup.subtree_control").write_text("cpu memory pids")
    container = (top / "init").rename(top / "container")
    (container / "cgroup.controllers").write_text("cpu memory pids")
    with pytest.raises(SandboxError, match=f"sudo sh -c 'cd {container};"):
        Cgroup({UNIFIED: container}).nearest_with_controllers()
