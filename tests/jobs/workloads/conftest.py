import os
import shutil
import signal
import subprocess
from contextlib import suppress

import pytest

from portal.sandbox import debian


@pytest.fixture(scope="session")
def busybox(tmp_path_factory):
    """A folder with busybox's programs, as in the helper image."""
    if not (shutil.which("apt-get") or shutil.which("busybox")):
        pytest.skip("busybox is not installed")
    program = shutil.which("busybox") or debian.binaries() / "busybox"
    folder = tmp_path_factory.mktemp("busybox")
    subprocess.run([program, "--install", "-s", folder], check=True)
    return folder


@pytest.fixture
def start(tmp_path):
    started = []

    def start(process):
        started.append(subprocess.Popen(**process, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.STDOUT))
        return started[-1]

    yield start
    for process in started:
        if process.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
        process.stdout.close()
        process.wait()
