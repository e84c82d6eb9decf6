import platform
import secrets
import subprocess
import sys

import pytest

from portal.sandbox import privileges
from portal.sandbox.files import locked
from tests.e2e.sandbox import SLIPWAY, environment


def refusal(home, *arguments, **variables):
    env = environment(home, **variables)
    result = subprocess.run([*SLIPWAY, *arguments], env=env, capture_output=True, text=True, timeout=60)
    assert result.returncode != 0
    assert "Traceback" not in result.stderr
    return result.stderr


def test_a_busy_port_is_named(tmp_path, listener):
    port = listener.getsockname()[1]
    assert f"Port {port} is in use" in refusal(tmp_path, "sandbox", f"--port={port}")


def test_a_second_start_on_one_home_is_refused_and_disturbs_nothing(tmp_path):
    (tmp_path / "sandbox.json").touch()
    with locked(tmp_path / "sandbox.lock"):
        assert f"already running in {tmp_path}" in refusal(tmp_path, "sandbox", "--port=0")
    assert (tmp_path / "sandbox.json").exists()


def test_a_home_that_is_a_file_is_named(tmp_path):
    (tmp_path / "file").touch()
    assert "cannot be the sandbox's home" in refusal(tmp_path / "file", "sandbox", "--port=0")


def test_a_bad_number_of_copies_is_named(tmp_path):
    assert "SLIPWAY_SANDBOX_COPIES is 'two'" in refusal(tmp_path, "sandbox", SLIPWAY_SANDBOX_COPIES="two")


def test_a_version_of_kubernetes_comes_from_the_option_or_else_the_variable(tmp_path):
    old = {"SLIPWAY_SANDBOX_KUBERNETES": "1.29.4"}
    assert "Kubernetes 1.29.4 is too old: Slipway needs 1.30 or later" in refusal(tmp_path, "sandbox", **old)
    assert "'latest' is not a version" in refusal(tmp_path, "sandbox", "--kubernetes=latest", **old)


def test_manage_says_when_it_has_no_portal_to_work_on(tmp_path):
    assert "no sandbox is running" in refusal(tmp_path, "manage", "check")


def test_a_mac_is_told_the_cause_and_the_two_other_ways(monkeypatch):
    monkeypatch.setattr(platform, "system", lambda: "Darwin")
    with pytest.raises(privileges.CannotRunNodes, match=r"(?s)macOS.*--kubeconfig FILE.*docker compose"):
        privileges.check()


def test_the_command_loads_without_django():
    slow = ("django", "kubernetes", "celery", "websockets")
    code = f"import sys, slipway.cli.main; print([m for m in {slow} if m in sys.modules])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"


def test_manage_hands_over_without_loading_the_client(tmp_path):
    imports = refusal(tmp_path, "manage", "check", PYTHONPROFILEIMPORTTIME="1")
    assert "portal.cli.entry" in imports and "typer" not in imports


def test_manage_takes_its_arguments_after_two_dashes_too(tmp_path):
    assert "Unknown command: 'chek'" in refusal(
        tmp_path, "manage", "--", "chek", SLIPWAY_SECRET_KEY=secrets.token_hex()
    )
