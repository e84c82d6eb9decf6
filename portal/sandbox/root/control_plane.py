"""PID 1 of a cluster: the control plane, on a bridge with no route out.

Each line on standard input is a command, `boot NAME` or `halt NAME`. When the input closes, the cluster ends.
"""

import json
import os
import resource
import select
import socket
import ssl
import subprocess
import sys
from contextlib import suppress
from http.client import HTTPException, HTTPSConnection
from pathlib import Path

from portal.sandbox.errors import SandboxError
from portal.sandbox.processes import tail, wait_until
from portal.sandbox.root.cgroups import Cgroup
from portal.sandbox.root.config import API_PORT, GATEWAY, ClusterConfig
from portal.sandbox.root.forwarder import forward
from portal.sandbox.root.namespaces import NEW_IPC, NEW_NET, Namespaces, ip
from portal.sandbox.root.node_processes import NodeProcesses
from slipway.slowdown import stretched

# Each cached resource costs a progress tick a second, which is most of an idle cluster's CPU.
# What Slipway watches, and what changes with each job, stays cached as on a real cluster.
_UNCACHED = {
    "": """limitranges namespaces persistentvolumeclaims persistentvolumes podtemplates replicationcontrollers
        resourcequotas serviceaccounts""",
    ".apps": "controllerrevisions daemonsets deployments replicasets statefulsets",
    ".admissionregistration.k8s.io": """mutatingadmissionpolicies mutatingadmissionpolicybindings
        mutatingwebhookconfigurations validatingadmissionpolicies validatingadmissionpolicybindings
        validatingwebhookconfigurations""",
    ".apiextensions.k8s.io": "customresourcedefinitions",
    ".apiregistration.k8s.io": "apiservices",
    ".autoscaling": "horizontalpodautoscalers",
    ".batch": "cronjobs",
    ".certificates.k8s.io": "certificatesigningrequests",
    ".coordination.k8s.io": "leases",
    ".flowcontrol.apiserver.k8s.io": "flowschemas prioritylevelconfigurations",
    ".networking.k8s.io": "ingressclasses ingresses ipaddresses networkpolicies servicecidrs",
    ".node.k8s.io": "runtimeclasses",
    ".policy": "poddisruptionbudgets",
    ".rbac.authorization.k8s.io": "clusterrolebindings clusterroles rolebindings roles",
    ".resource.k8s.io": "deviceclasses resourceclaims resourceclaimtemplates resourceslices",
    ".scheduling.k8s.io": "priorityclasses",
    ".storage.k8s.io": """csidrivers csinodes csistoragecapacities storageclasses volumeattachments
        volumeattributesclasses""",
}
_CACHE_SIZES = ",".join(f"{name}{group}#0" for group, names in _UNCACHED.items() for name in names.split())
_STORAGE = {
    # Without its progress ticks, etcd 3.4 fails watches on quiet resources.
    "etcd": """--data-dir=memory/etcd --unsafe-no-fsync --experimental-watch-progress-notify-interval=1s
        --heartbeat-interval=500 --election-timeout=2500 --backend-batch-interval=1s""",
    "kube-apiserver": f"""--etcd-servers=http://127.0.0.1:2379 --advertise-address={GATEWAY} --secure-port={API_PORT}
        --tls-cert-file=server.pem --tls-private-key-file=server.pem --client-ca-file=ca.pem --cert-dir=memory
        --authorization-mode=RBAC --service-cluster-ip-range=10.96.0.0/16 --profiling=false
        --request-timeout={stretched(60)}s --etcd-healthcheck-timeout={stretched(2)}s
        --etcd-readycheck-timeout={stretched(2)}s
        --watch-cache-sizes={_CACHE_SIZES}
        --service-account-key-file=accounts.pem --service-account-signing-key-file=accounts.pem
        --service-account-issuer=https://kubernetes.default.svc --kubelet-preferred-address-types=InternalIP
        --kubelet-certificate-authority=ca.pem --kubelet-client-certificate=admin.pem --kubelet-client-key=admin.pem""",
}
# Stands in for a site's mutating webhooks. It is in beta from 1.34, and an older API server refuses these options.
_MUTATING = "--feature-gates=MutatingAdmissionPolicy=true --runtime-config=admissionregistration.k8s.io/v1beta1=true"
_CLIENT = "--kubeconfig=inner.kubeconfig --leader-elect=false --secure-port=0 --kube-api-qps=200 --kube-api-burst=400"
# No volume here needs attaching, and that controller looks for one ten times a second.
# DNS reads EndpointSlices, so nothing needs the older Endpoints, which are written anew as each pod comes and goes.
_OFF = "-persistentvolume-attach-detach-controller,-endpoints-controller,-endpointslice-mirroring-controller"
_CONTROLLERS = {
    "kube-controller-manager": f"""{_CLIENT} --service-account-private-key-file=accounts.pem --root-ca-file=ca.pem
        --node-monitor-grace-period={stretched(20)}s --node-monitor-period={stretched(2)}s
        --node-startup-grace-period={stretched(60)}s --pvclaimbinder-sync-period={stretched(2)}s
        --flex-volume-plugin-dir=memory/plugins --controllers=*,{_OFF}""",
    "kube-scheduler": _CLIENT,
    "coredns": "-conf memory/Corefile",
}
_COREFILE = f"""cluster.local:53 {{
    bind {GATEWAY}
    kubernetes cluster.local {{
        kubeconfig inner.kubeconfig sandbox
        ttl 1
    }}
}}
"""


class ControlPlane:
    def __init__(self, config: ClusterConfig) -> None:
        self._config = config
        self._programs: dict[str, subprocess.Popen[bytes]] = {}

    def start(self) -> None:
        mutating = _MUTATING if self._config.minor_version >= 34 else ""
        self._start(_STORAGE | {"kube-apiserver": f"{_STORAGE['kube-apiserver']} {mutating}"})
        wait_until(self._is_ready, "the API server", log=self._config.logs / "kube-apiserver.log")
        (self._config.folder / "memory/Corefile").write_text(_COREFILE)
        self._start(_CONTROLLERS)

    def check(self) -> None:
        for name, process in self._programs.items():
            if process.poll() is not None:
                raise SandboxError(f"{name} ended.{tail(self._config.logs / f'{name}.log')}")

    def _start(self, programs: dict[str, str]) -> None:
        for name, options in programs.items():
            with (self._config.logs / f"{name}.log").open("w") as log:
                self._programs[name] = subprocess.Popen(
                    [name, *options.split()],
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    cwd=self._config.folder,
                    env={**os.environ, "ETCD_UNSUPPORTED_ARCH": "arm64"},
                )

    def _is_ready(self) -> bool:
        self.check()
        if select.select([0], [], [], 0)[0]:  # no command comes this early, so the supervisor has gone
            sys.exit()
        connection = HTTPSConnection(GATEWAY, API_PORT, timeout=stretched(2), context=self._tls())
        try:
            connection.request("GET", "/readyz")
            return connection.getresponse().status == 200
        except (OSError, HTTPException):
            return False
        finally:
            connection.close()

    def _tls(self) -> ssl.SSLContext:
        return ssl.create_default_context(cafile=self._config.folder / "ca.pem")


def _isolate(config: ClusterConfig) -> None:
    namespaces = Namespaces(NEW_NET | NEW_IPC)
    namespaces.mount("proc", Path("/proc"))
    namespaces.mount("tmpfs", config.folder / "memory")
    for arguments in ("link set lo up", "link add lan type bridge", f"addr add {GATEWAY}/24 dev lan"):
        ip(arguments)
    # A bridge otherwise takes the address of one of its ports, and changes it as nodes come and go.
    ip("link set lan address 02:00:00:00:00:01 up")
    Path("/proc/sys/net/ipv4/ip_forward").write_text("1")  # of this network namespace only


def _fault(config: ClusterConfig) -> str:
    try:
        return (config.folder / "fault").read_text().strip()
    except FileNotFoundError:
        return ""


def _serve_commands(control_plane: ControlPlane, nodes: NodeProcesses) -> None:
    with open(0, "rb", buffering=0) as commands:
        while True:
            if select.select([commands], [], [], 0.5)[0]:
                if not (line := commands.readline()):
                    return
                command, name = line.decode().split()
                {"boot": nodes.boot, "halt": nodes.halt}[command](name)
            control_plane.check()
            with suppress(ChildProcessError):  # PID 1 inherits the orphans
                while os.waitpid(-1, os.WNOHANG)[0]:
                    pass
            nodes.remove_halted()


def _main(config_file: str, *cgroup: str) -> None:
    config = ClusterConfig.load(config_file)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(resource.getrlimit(resource.RLIMIT_NOFILE)[1], 2**20),) * 2)
    # A socket stays in the network where it was made, so these two are the host's only way in.
    admin, portal = (socket.create_server(("127.0.0.1", 0)) for _ in range(2))
    _isolate(config)
    forward(admin, (GATEWAY, API_PORT))
    forward(portal, (GATEWAY, API_PORT), lambda: _fault(config))
    control_plane = ControlPlane(config)
    control_plane.start()
    draft = config.folder / "ports.draft"
    draft.write_text(json.dumps({"admin": admin.getsockname()[1], "portal": portal.getsockname()[1]}))
    draft.rename(config.folder / "ports.json")
    _serve_commands(control_plane, NodeProcesses(config_file, Cgroup.loads(list(cgroup))))


if __name__ == "__main__":
    try:
        _main(*sys.argv[1:])
    except SandboxError as error:
        sys.exit(str(error))
