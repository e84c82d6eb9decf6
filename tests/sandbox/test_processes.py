import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from portal.sandbox import cache
from portal.sandbox.errors import SandboxError
from portal.sandbox.processes import Daemon, run, running
from tests.e2e.waiting import wait_for


def is_alive(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout.strip()
    return state[:1] not in ("", "Z")


def test_a_daemon_that_is_killed_comes_back(tmp_path):
    pid_file = tmp_path / "pids/nap"

    def pid():
        try:
            return int(pid_file.read_text())
        except FileNotFoundError:
            return None

    with running(Daemon("nap", ["sleep", "600"], tmp_path)):
        os.kill(first := wait_for(pid), signal.SIGKILL)
        second = wait_for(pid, until=lambda seen: seen not in (None, first))
        assert is_alive(second)
    assert not is_alive(second)


def test_a_daemon_that_cannot_start_is_reported_with_its_output(tmp_path):
    daemon = Daemon("broken", ["sh", "-c", "echo no such setting; exit 1"], tmp_path)
    with running(daemon), pytest.raises(SandboxError, match=r"(?s)broken does not start.*no such setting"):
        daemon.wait_until(lambda: False)


def test_a_child_and_its_children_end_with_a_parent_that_is_killed(tmp_path):
    note = tmp_path / "pid"
    script = f"from portal.sandbox.processes import run; run('sh', '-c', 'sleep 600 & echo $! > {note}; wait')"
    with subprocess.Popen([sys.executable, "-c", script]) as parent:
        grandchild = int(wait_for(lambda: note.exists() and note.read_text()))
        assert is_alive(grandchild)
        parent.kill()
    wait_for(lambda: not is_alive(grandchild), timeout=10)


def test_a_failed_command_says_what_was_being_done_and_why():
    with pytest.raises(SandboxError, match="Fetching failed:\nno route"):
        run("sh", "-c", "echo no route >&2; exit 3", doing="Fetching")


def test_a_cache_entry_is_built_once_however_many_ask(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    builds = []
    with ThreadPoolExecutor(8) as pool:
        folders = set(pool.map(lambda _: cache.entry("thing", 1, lambda f: builds.append(run("true"))), range(8)))
    assert (len(builds), len(folders)) == (1, 1)


def test_an_interrupted_build_starts_over(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))

    def interrupted(folder):
        (folder / "half").touch()
        raise SandboxError

    with pytest.raises(SandboxError):
        cache.entry("thing", 1, interrupted)
    folder = cache.entry("thing", 1, lambda folder: (folder / "whole").touch())
    assert [file.name for file in folder.glob("[!.]*")] == ["whole"]
