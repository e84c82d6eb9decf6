"""`make guest-sandbox`: a user who is not root runs `make run` in a fresh clone, on stock Debian with cgroup v2."""

import json
import re
import shlex
from contextlib import contextmanager

import pytest

from slipway import Client
from tests.e2e.terminals import in_terminal
from tests.guest.machine import CHECKOUT, PASSWORD, SLOWDOWN, USER, Root, booted

WAIT = 3600
# TensorFlow needs instructions that the emulated processor lacks, so its image is left empty.
FILL_THE_CACHE = """
from unittest.mock import patch
from portal.sandbox import images, programs
programs.services(), programs.kubernetes(), programs.prometheus()
with patch.object(images, "_add_python", lambda root, *_: root.mkdir()):
    images.archives()
"""
# What a privileged container has: a cgroup namespace whose top holds its processes, and no systemd in sight.
AS_IN_A_CONTAINER = f"""
umount /sys/fs/cgroup; mount -t cgroup2 cgroup2 /sys/fs/cgroup; mount -t tmpfs tmpfs /run/systemd
exec setpriv --reuid={USER} --regid={USER} --init-groups --reset-env bash
"""
TRACES = """
ps -eo args | grep -E 'kube|etcd|containerd|coredns|postgres|redis|prometheus|python' | grep -v grep || true
find /sys/fs/cgroup -name 'slipway-*' -o -name launcher
cut -d' ' -f2 /proc/mounts | grep -v ^/run/user; ls /sys/class/net
"""
CALL_THE_PEER = """
if [ "$SLIPWAY_INDEX" = 0 ]; then echo "greetings from 0" | nc -l -p 7000; exit; fi
until nc "$MASTER_ADDR" 7000 </dev/null | grep greetings; do sleep 1; done
"""


def prepare(folder):
    root = Root.fresh(folder)
    root.clone()
    refusal = root.run(f"make -C {CHECKOUT} run", USER, check=False).stderr
    root.install(re.search(r"sudo apt install (\S+)", refusal)[1])
    script = f"make .venv/.run; .venv/bin/python -c {shlex.quote(FILL_THE_CACHE)}"
    script += "; .venv/bin/python -m compileall -q jobs portal quotas slipway"
    root.run(f"cd {CHECKOUT}; {script}; mkdir .slipway; touch .slipway/example-submitted", USER)
    return root


@pytest.fixture(scope="module")
def guest(tmp_path_factory):
    with booted(prepare(tmp_path_factory.mktemp("guest"))) as guest:
        yield guest


@contextmanager
def make_run(guest, terminal, until):
    """Ends with Ctrl-C, which must leave nothing behind."""
    before = guest.run(TRACES, "root").stdout
    terminal.type(f"sudo -k; SLIPWAY_SLOWDOWN={SLOWDOWN} make run; echo ended with $?\n")
    terminal.expect(f"password for {USER}", WAIT)
    terminal.type(f"{PASSWORD}\n")
    printed = terminal.expect(rf"(?s).*?({until}|ended with \d)", WAIT)[0].decode()
    assert printed.endswith(until), printed
    yield
    terminal.type("\x03")
    terminal.expect("The sandbox has stopped", WAIT)
    terminal.expect(r"\$ ", WAIT)
    assert guest.run(TRACES, "root").stdout == before
    assert (
        guest.run(f"find {CHECKOUT}/.slipway /home/{USER}/.cache -type d ! -user {USER} ! -empty", "root").stdout == ""
    )


def signed_in(guest):
    users = json.loads(guest.run(f"cat {CHECKOUT}/.slipway/sandbox.json").stdout)["users"]
    return Client(f"http://127.0.0.1:{guest.forward(8000)}", users["vision-user"]["token"], patience=WAIT)


def submit(client, command, **worker):
    spec = {"name": "trial", "image": "slipway.test/busybox:1", "framework": "pytorch", "command": command}
    return client.submit(spec | {"max_restarts": 0, "roles": {"worker": worker}})["id"]


def test_with_systemd_a_gang_spans_added_nodes_and_memory_is_limited(guest):
    with in_terminal(guest.ssh("-tt")) as terminal:
        terminal.type(f"cd {CHECKOUT}\n")
        with make_run(guest, terminal, until="Ctrl-C stops the sandbox"), signed_in(guest) as client:
            job = client.wait(submit(client, "head -c 400000000 /dev/zero | tail", gpus=1, memory="48Mi"))
            assert "ran out of memory" in job["reason"]["message"]

            job = client.wait(submit(client, CALL_THE_PEER, replicas=2, gpus=4))
            assert job["state"] == "succeeded", job["reason"]
            assert "greetings from 0" in client.logs(job["id"], replica="worker-1")
            attempt = job["attempts"][-1]
            assert (attempt["cluster"], len({replica["node"] for replica in attempt["replicas"]})) == ("cloud", 2)


def test_without_systemd_the_printed_command_lets_it_start(guest):
    container = f"systemd-run --scope -qp Delegate=yes unshare -Cm sh -ec {shlex.quote(AS_IN_A_CONTAINER)}"
    with in_terminal([*guest.ssh("-tt", user="root"), container]) as terminal:
        terminal.type(f"cd {CHECKOUT}; make run\n")
        command = terminal.expect(r"(sudo sh -c .*)\r", WAIT)[1].decode()
        terminal.type(f"{command}; echo done with $?\n")
        terminal.expect(f"password for {USER}", WAIT)
        terminal.type(f"{PASSWORD}\n")
        assert terminal.expect(r"done with (\d)", WAIT)[1] == b"0"
        with make_run(guest, terminal, until="Starting the portal"):  # by then the first node is ready
            nodes = guest.run("cat /sys/fs/cgroup/*.slice/*.scope/slipway-*/node*/cgroup.subtree_control", "root")
            assert {"cpu", "memory", "pids"} <= set(nodes.stdout.split())
