"""deploy/kubeconfig.sh, with a stand-in for kubectl. tests/e2e/test_access_manifest.py uses the real one."""

import os
import subprocess

import pytest
from django.conf import settings


@pytest.mark.parametrize("failing", ["wait", "cluster.server", "certificate-authority-data", "get secret"])
def test_it_prints_nothing_if_any_call_fails(tmp_path, failing):
    (kubectl := tmp_path / "kubectl").write_text(f'#!/bin/sh\ncase "$*" in *"{failing}"*) exit 1;; esac; echo value')
    kubectl.chmod(0o755)
    env = {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    done = subprocess.run([settings.ASSETS / "deploy/kubeconfig.sh"], env=env, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (1, "")
