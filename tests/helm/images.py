"""Images built from packages, as the sandbox builds its own. The portal's stands in for that of the Dockerfile."""

import hashlib
import io
import json
import os
import platform
import shutil
import sys
import tarfile
import tempfile
import tomllib
from pathlib import Path

from portal.sandbox import cache, debian, images, programs
from portal.sandbox.processes import run
from tests.deploy.manual import ROOT

PORTAL = "slipway.test/slipway"  # with the tags `today` and `next`
SERVICES = "slipway.test/services:1"  # PostgreSQL, Redis and Traefik
_PYTHON = ["python 3.11.*", "pip", "libstdcxx"]
_PACKAGES = "usr/local/lib/python3.11/site-packages"
_ENV = ["PATH=/usr/local/bin:/usr/bin:/bin", "LD_LIBRARY_PATH=/usr/local/lib", "LANG=C.UTF-8", "PYTHONUNBUFFERED=1"]
_ENV += ["PYTHONTZPATH=/usr/local/share/zoneinfo"]  # conda has built in the folder where the image was assembled
_NEXT_MIGRATION = """
from django.db import migrations

class Migration(migrations.Migration):
    dependencies = [("accounts", "{last}")]
    operations = [migrations.RunSQL("CREATE TABLE next_release ()")]
"""


def archives(scratch):
    """The sandbox's folders of archives, then a cached one, then `scratch` with the checkout's code."""
    usual = images.archives()
    libraries = cache.entry("layers-portal", [_PYTHON, (ROOT / "constraints.txt").read_text()], _build_libraries)
    layers = [libraries / name for name in json.loads((libraries / "layers.json").read_text())]
    recipe = [usual[-1].name, libraries.name, programs.services().name, _traefik().name]
    services = cache.entry("images-helm", recipe, lambda folder: _build_services(folder, layers))
    _build_portal(scratch, layers)
    return [*usual, services, scratch]


def _traefik():
    specs = ["traefik 3.*"]
    return cache.entry("traefik", specs, lambda folder: programs.install(folder, "Traefik", specs))


def _build_libraries(folder):
    wanted = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    images.add_busybox(folder / "base", debian.binaries() / "busybox")
    images.add_python(
        folder / "python", "Slipway's libraries", _PYTHON, [f"--constraint={ROOT}/constraints.txt", *wanted]
    )
    (folder / "layers.json").write_text(
        json.dumps([images.pack_layer(folder / name).name for name in ("base", "python")])
    )


def _build_services(folder, layers):
    with tempfile.TemporaryDirectory(dir=folder) as name:
        root, prefix = Path(name, "root"), programs.services()
        # At the same path as in the cache, since conda writes a prefix into its programs.
        shutil.copytree(prefix, root / prefix.relative_to("/"), symlinks=True, copy_function=os.link)
        os.link(_traefik() / "bin/traefik", root / prefix.relative_to("/") / "bin/traefik")
        images.write_archive(
            folder / "services.tar", SERVICES, [*layers, images.pack_layer(root)], ["sh"], [f"PATH={prefix}/bin:/bin"]
        )


def _build_portal(folder, layers):
    root = folder / "today"
    options = ["--quiet", "--no-deps", "--no-build-isolation", f"--target={root / _PACKAGES}"]
    run(sys.executable, "-m", "pip", "install", *options, ROOT, doing="Installing Slipway")
    script = (root / _PACKAGES / "bin").rename(root / "usr/local/bin") / "slipway"
    script.write_text("#!/usr/local/bin/python\n" + script.read_text().partition("\n")[2])
    (root / "etc").mkdir()
    (root / "etc/passwd").write_text("slipway:x:10001:10001::/home/slipway:/bin/sh\n")
    (root / "etc/group").write_text("slipway:x:10001:\n")
    today = images.pack_layer(root)
    write_addition(folder, "today", layers, [today])

    migration = folder / "next" / _PACKAGES / "portal/accounts/migrations/9999_next_release.py"
    migration.parent.mkdir(parents=True)
    migration.write_text(_NEXT_MIGRATION.format(last=max(ROOT.glob("portal/accounts/migrations/0*.py")).stem))
    write_addition(folder, "next", layers, [today, images.pack_layer(folder / "next")])


def write_addition(folder, tag, stored, added):
    """An OCI archive without the large layers, which containerd has from the services' image."""
    blobs = {f"blobs/sha256/{layer.name}": layer.read_bytes() for layer in added}

    def describe(kind, digest, size):
        return {"mediaType": f"application/vnd.oci.image.{kind}", "digest": f"sha256:{digest}", "size": size}

    def add(kind, document):
        digest = hashlib.sha256(text := json.dumps(document).encode()).hexdigest()
        blobs[f"blobs/sha256/{digest}"] = text
        return describe(f"{kind}.v1+json", digest, len(text))

    layers = [describe("layer.v1.tar", layer.name, layer.stat().st_size) for layer in (*stored, *added)]
    config = {"architecture": "arm64" if platform.machine() == "aarch64" else "amd64", "os": "linux"}
    config |= {"config": {"Env": _ENV}, "rootfs": {"type": "layers", "diff_ids": [each["digest"] for each in layers]}}
    manifest = add("manifest", {"schemaVersion": 2, "config": add("config", config), "layers": layers})
    index = {
        "schemaVersion": 2,
        "manifests": [manifest | {"annotations": {"io.containerd.image.name": f"{PORTAL}:{tag}"}}],
    }
    files = blobs | {"oci-layout": b'{"imageLayoutVersion": "1.0.0"}', "index.json": json.dumps(index).encode()}
    with tarfile.open(folder / f"{tag}.tar", "w") as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
