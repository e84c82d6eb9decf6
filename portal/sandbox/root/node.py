"""PID 1 of a node: containerd and a kubelet, in a root folder in memory that vanishes with the node."""

import json
import os
import shutil
import socket
import sys
import uuid
from pathlib import Path

from portal.sandbox.processes import wait_until
from portal.sandbox.root import image_store
from portal.sandbox.root.cgroups import UNIFIED, Cgroup
from portal.sandbox.root.config import GATEWAY, PAUSE_IMAGE, UNINITIALIZED, ClusterConfig, node_address, pod_subnet
from portal.sandbox.root.namespaces import NEW_CGROUP, NEW_IPC, NEW_UTS, Namespaces, ip, require_pid_one
from slipway.slowdown import stretched

_SOCKET = "/run/containerd/containerd.sock"
# The kubelet sets these for the whole machine unless they already have these values, so it is shown fake files.
_SYSCTLS = {
    "vm/overcommit_memory": 1,
    "vm/panic_on_oom": 0,
    "kernel/panic": 10,
    "kernel/panic_on_oops": 1,
    "kernel/keys/root_maxkeys": 1_000_000,
    "kernel/keys/root_maxbytes": 25_000_000,
}
_KUBELET = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1",
    "kind": "KubeletConfiguration",
    "containerRuntimeEndpoint": f"unix://{_SOCKET}",
    "tlsCertFile": "/etc/server.pem",
    "tlsPrivateKeyFile": "/etc/server.pem",
    "authentication": {"anonymous": {"enabled": False}, "x509": {"clientCAFile": "/etc/ca.pem"}},
    "authorization": {"mode": "Webhook"},
    "registerWithTaints": [{"key": UNINITIALIZED, "effect": "NoSchedule"}],
    "clusterDNS": [GATEWAY],
    "clusterDomain": "cluster.local",
    "resolvConf": "",
    "cgroupDriver": "cgroupfs",
    "cgroupsPerQOS": False,
    "enforceNodeAllocatable": [],
    "oomScoreAdj": 0,
    "failSwapOn": False,
    "makeIPTablesUtilChains": False,
    "imageGCHighThresholdPercent": 100,
    "evictionHard": {"nodefs.available": "0%", "imagefs.available": "0%"},
    "nodeLeaseDurationSeconds": stretched(16),  # renewed every 4 s, well within the 20 s after which a node is lost
    "runtimeRequestTimeout": f"{stretched(120)}s",
    "maxPods": 240,
    "kubeAPIQPS": 200,
    "kubeAPIBurst": 400,
}
_CONTAINERD = """version = 2
disabled_plugins = {unused}
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{pause}"
restrict_oom_score_adj = true
disable_hugetlb_controller = true
disable_apparmor = true
cni = {{bin_dir = {plugins}, conf_dir = "/etc/cni"}}
"""


def _mount_system(namespaces: Namespaces, root: Path, config: ClusterConfig) -> None:
    """Of the host, a node sees its programs and libraries read-only, a few devices, and the store."""
    namespaces.mount("tmpfs", root, "mode=755")
    for name in ("etc/cni", "run", "tmp", "var/log"):
        (root / name).mkdir(parents=True)
    (root / "var/run").symlink_to("/run")
    for folder in map(Path, ("/usr", "/bin", "/sbin", "/lib", "/lib64")):
        if folder.is_symlink():
            (root / folder.name).symlink_to(folder.readlink())
        elif folder.exists():
            namespaces.bind(folder, root / folder.name, read_only=True)
    for folder in (config.kubernetes, config.runtime, *config.image_stores):
        namespaces.bind(folder, root / folder.relative_to("/"), read_only=True)
    for device in ("null", "zero", "full", "random", "urandom", "tty", "kmsg"):
        namespaces.bind(Path("/dev", device), root / "dev" / device)
    namespaces.bind(config.store, root / "store")
    namespaces.mount("sysfs", root / "sys", read_only=True)
    namespaces.mount("proc", root / "proc")
    for name in ("vm", "kernel", "fs"):
        namespaces.bind(root / "proc/sys" / name, root / "proc/sys" / name, read_only=True)
    # With an id of its own, a node that boots again is seen to have rebooted.
    for name, value in {**_SYSCTLS, "kernel/random/boot_id": uuid.uuid4()}.items():
        stand_in = root / "run" / Path(name).name
        stand_in.write_text(f"{value}\n")
        namespaces.bind(stand_in, root / "proc/sys" / name, read_only=True)


def _mount_cgroups(namespaces: Namespaces, target: Path, cgroup: Cgroup) -> None:
    """Mounted in the node's cgroup namespace, each hierarchy starts at the node's own cgroup."""
    if cgroup.is_unified:
        namespaces.mount("cgroup2", target)
        top = Cgroup({UNIFIED: target})
        top.child("system").create().join()
        top.delegate_controllers()
        return
    namespaces.mount("tmpfs", target)
    for controllers in cgroup.folders:  # with one missing, a kill for lack of memory shows as a plain error
        namespaces.mount("cgroup", target / controllers.removeprefix("name="), controllers)


def _configure(etc: Path, config: ClusterConfig, slot: int) -> None:
    for name in ("ca.pem", "server.pem", "inner.kubeconfig"):
        shutil.copy(config.folder / name, etc)
    addresses = {"type": "host-local", "subnet": pod_subnet(slot), "routes": [{"dst": "0.0.0.0/0"}]}
    bridge = {"type": "bridge", "bridge": "pods", "isGateway": True, "ipam": addresses}
    plugins = json.dumps(str(config.kubernetes / "lib/cni"), ensure_ascii=False)
    files = {
        "cni/pods.conflist": json.dumps({"cniVersion": "1.0.0", "name": "pods", "plugins": [bridge]}),
        "containerd.toml": _CONTAINERD.format(unused=image_store.UNUSED_PLUGINS, pause=PAUSE_IMAGE, plugins=plugins),
        "kubelet.json": json.dumps(_KUBELET),
        "hosts": "127.0.0.1 localhost",
        "resolv.conf": f"nameserver {GATEWAY}",
        "passwd": "root:x:0:0::/:/bin/sh",
        "group": "root:x:0:",
        "machine-id": uuid.uuid4().hex,
        "os-release": 'PRETTY_NAME="Slipway sandbox"',
    }
    for name, text in files.items():
        (etc / name).write_text(f"{text}\n")


def _connect(slot: int) -> None:
    wait_until(lambda: any(name == "veth0" for _, name in socket.if_nameindex()), "the node's network")
    ip("link set lo up")
    ip(f"addr add {node_address(slot)}/24 dev veth0")
    ip("link set veth0 up")
    ip(f"route add default via {GATEWAY}")


def _boot(config: ClusterConfig, name: str, slot: int, cgroup: Cgroup) -> None:
    require_pid_one()
    cgroup.join()
    namespaces, root = Namespaces(NEW_CGROUP | NEW_UTS | NEW_IPC), config.folder / "memory/node"
    socket.sethostname(name)
    _mount_system(namespaces, root, config)
    _mount_cgroups(namespaces, root / "sys/fs/cgroup", cgroup)
    _configure(root / "etc", config, slot)
    image_store.populate(config.image_stores[-1], root / "var/lib/containerd")
    _connect(slot)
    namespaces.change_root(root)
    script = f"""
        containerd --config=/etc/containerd.toml --log-level=warn &
        until [ -S {_SOCKET} ]; do sleep 0.1; done
        kubelet --config=/etc/kubelet.json --kubeconfig=/etc/inner.kubeconfig --node-ip={node_address(slot)} &
        wait
    """
    os.execv(config.runtime / "busybox", ["sh", "-c", script])  # a shell reaps the orphans that PID 1 inherits


if __name__ == "__main__":
    _boot(ClusterConfig.load(sys.argv[1]), sys.argv[2], int(sys.argv[3]), Cgroup.loads(sys.argv[4:]))
