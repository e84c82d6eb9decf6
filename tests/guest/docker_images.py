"""Stand-ins for the images that the Dockerfile and the Compose file name, since the guest has no network.

Each is built from packages, and keeps as much of the real image's interface as the trial relies on.
"""

import hashlib
import json
import shutil
import sys
import tomllib
from pathlib import Path

from portal.sandbox import cache, debian, programs
from portal.sandbox.processes import run
from tests.deploy.manual import ROOT

PYTHON = "python:3.11-slim"
WHEELS = "/opt/wheels"  # in PYTHON, in place of a package index

_SCRIPTS = Path(__file__).with_name("stand_ins")
_DEBIAN = "python3-venv,python3-pip,python-is-python3,ca-certificates,netbase,tzdata"
_KUBERNETES = ["kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubelet", "kubectl", "etcd", "runc"]
_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_PIP = f"[global]\nbreak-system-packages = true\nno-index = true\nfind-links = {WHEELS}\n"


def write(archive, compose, scratch):
    """Writes them all for `docker load`, under the names that these services of Compose give."""
    base, stores = _debian(), programs.services()
    # conda-forge's programs find their files by the path at which they were installed.
    in_stores, path = _layer(scratch, {stores: stores}), f"PATH={stores}/bin:{_PATH}"
    pip = _layer(scratch, {"/etc/pip.conf": _PIP})
    python = {"Cmd": ["python3"], "Env": [f"PATH={_PATH}", "LANG=C.UTF-8"]}
    entry_point = {"Entrypoint": ["/usr/local/bin/docker-entrypoint.sh"]}
    postgres = {"Cmd": ["postgres"], "Volumes": {"/var/lib/postgresql": {}}, "StopSignal": "SIGINT"}
    postgres["Env"] = [path, "LANG=C.UTF-8", "PGDATA=/var/lib/postgresql/18/docker"]
    redis = {"Cmd": ["redis-server"], "Volumes": {"/data": {}}, "WorkingDir": "/data", "Env": [path]}
    k3s = {"Entrypoint": ["/bin/k3s"], "Cmd": ["agent"], "Env": [f"PATH={_PATH}"]}
    k3s["Volumes"] = {f"/var/{name}": {} for name in ("lib/kubelet", "lib/rancher/k3s", "lib/cni", "log")}

    # What the node would pull. The example's image has no TensorFlow, which needs AVX.
    example = compose["seed"]["environment"]["SLIPWAY_EXAMPLE_IMAGE"]
    pulled = dict.fromkeys([PYTHON, example], ([base, pip], python)) | _small_images(scratch, base)
    _archive(scratch / "pulled.tar", pulled)

    images = {
        PYTHON: ([base, pip, _layer(scratch, {WHEELS: wheels()})], python),
        compose["postgres"]["image"]: ([base, in_stores, _store(scratch, "postgres")], entry_point | postgres),
        compose["redis"]["image"]: ([base, in_stores, _store(scratch, "redis")], entry_point | redis),
        compose["k3s"]["image"]: ([base, _k3s(scratch, scratch / "pulled.tar")], k3s),
    }
    _archive(archive, images)


def wheels():
    """Only wheels, since the real image has no compiler either."""
    project, pins = tomllib.loads((ROOT / "pyproject.toml").read_text()), ROOT / "constraints.txt"
    wanted = project["build-system"]["requires"] + project["project"]["dependencies"]
    wanted += ["async-timeout"]  # which redis needs on Debian's Python 3.11.2
    pip = [sys.executable, "-m", "pip", "download", "--python-version=3.11", "--only-binary=:all:", "-c", pins]
    return cache.entry("guest-wheels", [wanted, pins.read_text()], lambda folder: run(*pip, "-d", folder, *wanted))


def _debian():
    def build(folder):
        root = folder / "root"
        run("debootstrap", "--variant=minbase", f"--include={_DEBIAN}", "bookworm", root)
        for unused in ("var/cache/apt", "var/lib/apt/lists", "usr/share/doc", "usr/share/locale", "usr/share/man"):
            shutil.rmtree(root / unused)
        _pack(root, folder / "layer.tar")

    return cache.entry("guest-debian", _DEBIAN, build) / "layer.tar"


def _small_images(scratch, base):
    busybox = debian.binaries() / "busybox"
    applets = {f"/bin/{name}": busybox for name in run(busybox, "--list").split()}
    layers = [_layer(scratch, applets | {"/usr/bin/env": busybox, "/etc/passwd": "root:x:0:0::/:/bin/sh\n"})]
    coredns = _layer(scratch, {"/coredns": programs.kubernetes() / "bin/coredns"})
    return {
        "busybox:1.37": (layers, {"Cmd": ["sh"], "Env": [f"PATH={_PATH}"]}),
        "slipway.test/pause:1": (layers, {"Cmd": ["/bin/sh", "-c", "trap exit TERM; sleep 2147483647 & wait"]}),
        "slipway.test/coredns:1": ([base, coredns], {"Entrypoint": ["/coredns"]}),
    }


def _store(scratch, name):
    files = {"/usr/local/bin/docker-entrypoint.sh": _SCRIPTS / f"{name}.sh"}
    return _layer(scratch, files | {"/etc/passwd": f"root:x:0:0::/root:/bin/sh\n{name}:x:999:999::/:/bin/sh\n"})


def _k3s(scratch, pulled):
    kubernetes = programs.kubernetes()
    files = {f"/usr/bin/{name}": kubernetes / "bin" / name for name in _KUBERNETES}
    files |= {f"/usr/bin/{name}": debian.binaries() / name for name in ("containerd", "containerd-shim-runc-v2", "ctr")}
    files |= {f"/opt/cni/bin/{name}": kubernetes / "lib/cni" / name for name in ("bridge", "host-local", "loopback")}
    files |= {path: path for path in [kubernetes / "lib/libseccomp.so.2"]}  # where runc looks for it
    files |= {"/usr/bin/k3s": _SCRIPTS / "k3s.sh", "/etc/k3s": _SCRIPTS / "k3s", "/opt/pulled.tar": pulled}
    return _layer(scratch, files)


def _layer(scratch, files):
    """`files` gives each path its text, or the file or folder to copy. Copies of one file become hard links."""
    root, copies = scratch / "layer", {}
    (root / "tmp").mkdir(parents=True)
    (root / "tmp").chmod(0o1777)
    for name, source in files.items():
        target = root / Path(name).relative_to("/")
        target.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(source, str):
            target.write_text(source)
        elif source in copies:
            target.hardlink_to(copies[source])
        else:
            run("cp", "-R", "-H", "--preserve=mode", source, copies.setdefault(source, target))
    _pack(root, draft := scratch / "layer.tar")
    return draft.rename(scratch / _digest(draft))


def _pack(root, layer):
    run("tar", "--create", "--numeric-owner", "--file", layer, "--directory", root, ".")
    shutil.rmtree(root)


def _archive(path, images):
    """`images` gives each name its layers and its configuration."""
    folder, manifest = path.with_suffix(""), []
    folder.mkdir()
    digests = {layer: _digest(layer) for layer in {layer for layers, _ in images.values() for layer in layers}}
    for layer, digest in digests.items():
        (folder / digest).symlink_to(layer)
    for index, (name, (layers, config)) in enumerate(images.items()):
        rootfs = {"type": "layers", "diff_ids": [f"sha256:{digests[layer]}" for layer in layers]}
        image = {"architecture": "amd64", "os": "linux", "config": config, "rootfs": rootfs}
        (folder / f"{index}.json").write_text(json.dumps(image))
        manifest.append({"Config": f"{index}.json", "RepoTags": [name], "Layers": [digests[layer] for layer in layers]})
    (folder / "manifest.json").write_text(json.dumps(manifest))
    run("tar", "--create", "--dereference", "--file", path, *sorted(file.name for file in folder.iterdir()), cwd=folder)
    shutil.rmtree(folder)


def _digest(file):
    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()
