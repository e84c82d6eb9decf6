"""The bundled images, built from packages as archives that containerd imports."""

import hashlib
import io
import json
import logging
import os
import platform
import re
import shutil
import subprocess
import tarfile
import tempfile
from contextlib import suppress
from pathlib import Path

from portal.sandbox import cache, debian, programs
from portal.sandbox.errors import SandboxError
from portal.sandbox.processes import Command, run
from portal.sandbox.root.config import PAUSE_IMAGE

log = logging.getLogger(__name__)

TENSORFLOW = "slipway.test/tensorflow:2.22"
BUSYBOX = "slipway.test/busybox:1"
FRAMEWORKS = "slipway.test/frameworks:1"  # PyTorch, JAX and Ray

_ARM = platform.machine() == "aarch64"
_PYTHON = ["python 3.11.*", "pip", "libstdcxx"]
_CONDA = [*_PYTHON, "rsync"]
_WHEELS = [f"{'tensorflow' if _ARM else 'tensorflow-cpu'}==2.22.*", "tensorboard", "scikit-learn", "h5py"]
_WHEELS += ["ml-dtypes<0.7"]  # 0.7 takes half a second more to import
_WHEELS += ["jupyterlab==4.*"]  # for sessions
_BARE_WHEELS = ["tf-keras==2.22.*"]  # it asks for `tensorflow`, which would be a second copy
# PyPI's torch for x86-64 brings several GB of CUDA. Ray starts its workers through bash.
_FRAMEWORKS_CONDA = [*_PYTHON, "pytorch 2.13.* cpu_generic*", "bash"]
# JAX behaves differently beside the `kubernetes` package, which many real images have.
_FRAMEWORKS_WHEELS = ["ray==2.61.*", "jax==0.10.*", "kubernetes", "scikit-learn"]
_GLIBC = ["libm.so.6", "libdl.so.2", "librt.so.1", "libutil.so.1", "libpthread.so.0", "libresolv.so.2"]
_GLIBC_RESOLVERS = ["libnss_dns.so.2", "libnss_files.so.2"]
_UNUSED = ["include", "conda-meta", "share/man"]
_UNUSED += [f"lib/python3.11/site-packages/{package}/include" for package in ("tensorflow", "torch", "jaxlib")]
_PATH = "PATH=/usr/local/bin:/usr/bin:/bin"
_PYTHON_ENV = [_PATH, "LD_LIBRARY_PATH=/usr/local/lib", "LANG=C.UTF-8", "PIP_ROOT_USER_ACTION=ignore"]
_PYTHON_ENV += ["OPENBLAS_NUM_THREADS=1"]  # each replica would keep a thread spinning on each of the machine's cores
# Python's collector walks TensorFlow's modules again and again while they load.
# gc.freeze() would save more, but a file that the program leaves open would then never be flushed.
_SITECUSTOMIZE = "import gc\n\ngc.set_threshold(500_000)\n"
# It is process 1 of a pod that shares its processes, so it must reap orphans, as a shell does while it waits.
_PAUSE = ["sh", "-c", "trap exit INT TERM; while :; do sleep 2147483647 & wait; done"]


def frameworks_wanted() -> bool:
    text = os.environ.get("SLIPWAY_SANDBOX_FRAMEWORKS", "").strip()
    if text not in ("", "0", "1"):
        raise SandboxError(f"SLIPWAY_SANDBOX_FRAMEWORKS is {text!r}; it must be 0 or 1.")
    return text == "1"


def archives() -> list[Path]:
    with_frameworks = frameworks_wanted()
    recipe = [TENSORFLOW, BUSYBOX, PAUSE_IMAGE, _CONDA, _WHEELS, _BARE_WHEELS, _PYTHON_ENV, _SITECUSTOMIZE]
    folders = [cache.entry("images", recipe, _build)]
    # Each store links to the one before, so that one's name is part of its recipe.
    if with_frameworks:
        recipe = [FRAMEWORKS, _FRAMEWORKS_CONDA, _FRAMEWORKS_WHEELS, folders[-1].name]
        folders.append(cache.entry("images-frameworks", recipe, _build_frameworks))
    return [*folders, cache.entry("images-pause", [PAUSE_IMAGE, _PAUSE, folders[-1].name], _build_pause)]


def _build(folder: Path) -> None:
    busybox = debian.binaries() / "busybox"
    log.info("Building the TensorFlow image (first start only, a few minutes)")
    with tempfile.TemporaryDirectory(dir=folder) as name:
        base, python = Path(name, "base"), Path(name, "python")
        add_busybox(base, busybox)
        add_python(python, "TensorFlow", _CONDA, _WHEELS, ["--no-deps", *_BARE_WHEELS])
        base_layer, python_layer = pack_layer(base), pack_layer(python)
        write_archive(folder / "busybox.tar", BUSYBOX, [base_layer], ["sh"], [_PATH])
        write_archive(folder / "tensorflow.tar", TENSORFLOW, [base_layer, python_layer], ["python"], _PYTHON_ENV)


def _build_frameworks(folder: Path) -> None:
    log.info("Building the image with PyTorch, JAX and Ray (first start only, a few minutes)")
    with tempfile.TemporaryDirectory(dir=folder) as name:
        root = Path(name, "root")
        add_busybox(root, debian.binaries() / "busybox")
        add_python(root, "JAX and Ray", _FRAMEWORKS_CONDA, _FRAMEWORKS_WHEELS)
        write_archive(folder / "frameworks.tar", FRAMEWORKS, [pack_layer(root)], ["python"], _PYTHON_ENV)


def _build_pause(folder: Path) -> None:
    with tempfile.TemporaryDirectory(dir=folder) as name:
        root = Path(name, "root")
        add_busybox(root, debian.binaries() / "busybox")
        write_archive(folder / "pause.tar", PAUSE_IMAGE, [pack_layer(root)], _PAUSE, [_PATH])


def add_busybox(root: Path, busybox: Path) -> None:
    for name in ("bin", "etc", "root", "tmp", "usr/bin"):
        (root / name).mkdir(parents=True)
    shutil.copy(busybox, root / "bin")
    for applet in set(run(busybox, "--list").split()) - {"busybox"}:
        (root / "bin" / applet).symlink_to("busybox")
    (root / "usr/bin/env").symlink_to("/bin/busybox")
    (root / "etc/passwd").write_text("root:x:0:0::/root:/bin/sh\nnobody:x:65534:65534::/tmp:/bin/false\n")
    (root / "etc/group").write_text("root:x:0:\nnogroup:x:65534:\n")
    _copy_into(root, _libraries(busybox))


def add_python(root: Path, title: str, packages: list[str], *pip_installs: list[str]) -> None:
    prefix = root / "usr/local"
    programs.install(prefix, "Python", packages)
    pip: Command = [prefix / "bin/python", "-I", "-m", "pip", "install", "--quiet", "--no-cache-dir"]
    for arguments in pip_installs:
        run(*pip, *arguments, doing=f"Installing {title}")
    for name in _UNUSED:
        shutil.rmtree(prefix / name, ignore_errors=True)
    (prefix / "lib/python3.11/site-packages/sitecustomize.py").write_text(_SITECUSTOMIZE)
    with suppress(SandboxError):  # a few files are not meant to compile. Each replica would compile the rest anew
        run(prefix / "bin/python", "-I", "-m", "compileall", "-qq", prefix / "lib/python3.11")
    for script in (prefix / "bin").iterdir():
        if script.is_file() and not script.is_symlink() and (text := script.read_bytes()).startswith(b"#!"):
            mode = script.stat().st_mode
            script.unlink()  # it may be a hard link into the package cache
            script.write_bytes(text.replace(bytes(prefix), b"/usr/local"))
            script.chmod(mode)
    # The C library is this machine's own, which the programs above are known to run on.
    linked = _libraries(Path("/bin/sh"))
    libc = next(library for library in linked if library.name == "libc.so.6")
    beside = [libc.with_name(name) for name in (*_GLIBC, *_GLIBC_RESOLVERS)]
    _copy_into(root, linked + [library for library in beside if library.exists()])


def _libraries(program: Path) -> list[Path]:
    listing = subprocess.run(["ldd", program], capture_output=True, text=True).stdout
    return [Path(path) for path in re.findall(r"(/\S+) \(0x", listing)]


def _copy_into(root: Path, files: list[Path]) -> None:
    for file in files:
        target = root / file.relative_to("/")
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(file, target)


def pack_layer(root: Path) -> Path:
    """Pack a folder into a tar that is named after its digest."""
    draft = root.with_suffix(".tar")
    with tarfile.open(draft, "w", format=tarfile.GNU_FORMAT) as layer:
        for child in sorted(root.iterdir()):
            layer.add(child, child.name, filter=_owned_by_root)
    shutil.rmtree(root)
    with draft.open("rb") as file:
        return draft.rename(draft.with_name(hashlib.file_digest(file, "sha256").hexdigest()))


def _owned_by_root(member: tarfile.TarInfo) -> tarfile.TarInfo:
    member.uid = member.gid = 0
    member.uname = member.gname = "root"
    member.mode = 0o1777 if member.name == "tmp" else 0o755 if member.mode & 0o100 else 0o644
    return member


def write_archive(path: Path, tag: str, layers: list[Path], command: list[str], env: list[str]) -> None:
    config = {
        "architecture": "arm64" if _ARM else "amd64",
        "os": "linux",
        "config": {"Cmd": command, "Env": env},
        "rootfs": {"type": "layers", "diff_ids": [f"sha256:{layer.name}" for layer in layers]},
    }
    manifest = [{"Config": "config.json", "RepoTags": [tag], "Layers": [layer.name for layer in layers]}]
    with tarfile.open(path, "w") as archive:
        for name, document in (("config.json", config), ("manifest.json", manifest)):
            member, text = tarfile.TarInfo(name), json.dumps(document).encode()
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text))
        for layer in layers:
            archive.add(layer, layer.name)
