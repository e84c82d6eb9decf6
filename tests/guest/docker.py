"""`make guest-docker`: the trial with Docker Compose, under a real Docker engine, on stand-in base images.

The tests go through one installation, in order.
"""

import json
import re
import shutil
import sys

import httpx
import pytest
import yaml

from portal.sandbox import example
from portal.sandbox.processes import run
from portal.sandbox.services import free_port
from tests.deploy import compose, manual
from tests.deploy.forms import send
from tests.e2e.jobs import FINAL
from tests.e2e.sandbox import environment
from tests.e2e.waiting import wait_for
from tests.guest import docker_images
from tests.guest.machine import CHECKOUT, SLOWDOWN, USER, Root, booted

PLUGINS = "/usr/local/lib/docker/cli-plugins"
SERVICES = {"postgres", "redis", "k3s", "access", "web", "worker", "beat", "watcher"}
TIMEOUT = 120 * SLOWDOWN


class Trial:
    def __init__(self, guest, port):
        self.guest, self.port, self.url = guest, port, f"http://127.0.0.1:{port}"

    def compose(self, arguments):
        print(f"\ndocker compose {arguments}")
        variables = f"SLIPWAY_PORT={self.port} SLIPWAY_SLOWDOWN={SLOWDOWN}"
        return self.guest.run(f"cd {CHECKOUT}; {variables} docker compose {arguments}").stdout

    def up(self):
        self.compose("up --detach")
        wait_for(self._states, TIMEOUT, until=lambda states: states == dict.fromkeys(SERVICES, "healthy"), every=30)
        assert self.compose("ps --all --format={{.ExitCode}} seed") == "0\n", self.compose("logs seed")

    def token(self):
        return json.loads(self.compose("exec -T web cat /var/lib/slipway/users.json"))["vision-user"]["token"]

    def api(self):
        client = example.client(self.url, self.token())
        client.timeout = TIMEOUT
        return client

    def _states(self):
        """Of the services that have not ended."""
        return {
            each["Service"]: each["Health"] for each in map(json.loads, self.compose("ps --format=json").splitlines())
        }


def prepare(root, scratch):
    root.install("docker.io", "iptables", "apparmor")
    root.run(f"adduser {USER} docker; mkdir -p {PLUGINS}")
    # Debian 12 has only Compose 1. It builds without BuildKit here, since conda-forge's buildx reports no version.
    shutil.copy(compose.program(), root / PLUGINS)
    docker_images.write(root / "/opt/images.tar", compose.services(), scratch)
    root.clone()
    root.run(f"chmod -R go= {CHECKOUT}")  # as under a strict umask


@pytest.fixture(scope="module")
def guest(tmp_path_factory):
    root = Root.fresh(tmp_path_factory.mktemp("guest"))
    prepare(root, tmp_path_factory.mktemp("layers"))
    with booted(root) as guest:
        guest.run("systemctl start docker; docker load --input=/opt/images.tar", user="root")
        yield guest


@pytest.fixture(scope="module")
def trial(guest):
    port = free_port()
    trial = Trial(guest, guest.forward(port, port))
    trial.up()
    return trial


@pytest.fixture(scope="module")
def user(trial, tmp_path_factory):
    """Runs commands on the host, with the client that the portal serves."""
    folder = tmp_path_factory.mktemp("user")
    run(sys.executable, "-m", "venv", folder / "venv")
    run(folder / "venv/bin/pip", "install", "-r", f"{trial.url}/client/requirements.txt")
    variables = environment(folder, XDG_CONFIG_HOME=str(folder / "config"), SLIPWAY_SLOWDOWN=str(SLOWDOWN))
    variables["PATH"] = f"{folder}/venv/bin:{variables['PATH']}"

    def shell(script):
        return run("sh", "-ec", script, env=variables, cwd=folder)

    shell.folder = folder
    shell(f"echo {trial.token()} | slipway login {trial.url}")
    return shell


def test_the_sign_in_that_the_seed_prints_opens_the_portal(trial):
    password = re.search(r"vision-user +password (\w+)", trial.compose("logs seed"))[1]
    with httpx.Client(base_url=trial.url, follow_redirects=True, trust_env=False, timeout=TIMEOUT) as browser:
        page = send(browser, "/accounts/login/", "login", {"login": "vision-user", "password": password})
        assert "Digits on two workers" in page.text
        browser.get(re.search(r'"(/static/.+?\.css.*?)"', page.text)[1]).raise_for_status()
    assert trial.compose("exec -T web id -u") == "10001\n"


def test_the_example_runs_on_two_gpus_as_far_as_the_missing_tensorflow(trial):
    with trial.api() as api:
        (job,) = wait_for(
            lambda: api.get("jobs/").json()["results"], TIMEOUT, until=lambda jobs: jobs[0]["state"] in FINAL, every=15
        )
        assert (job["state"], job["gpus"]) == ("failed", 2)
        assert "No matching distribution found for tf-keras" in api.get(f"jobs/{job['id']}/logs/").text


def test_the_first_job_of_the_manual_runs_and_its_outputs_download(user):
    files = dict(re.findall(r'```\w+ title="(.+?)"\n(.*?)```', (manual.ROOT / "docs/first-job.md").read_text(), re.S))
    commands = files.pop("commands")
    files["job.yaml"] = yaml.dump(yaml.safe_load(files["job.yaml"]) | {"image": docker_images.PYTHON})
    for name, text in files.items():
        (user.folder / name).parent.mkdir(exist_ok=True)
        (user.folder / name).write_text(text)

    assert "epoch=20 loss=0.000000" in user(commands)
    user(f"slipway download {first_job(user)} --to downloaded")
    assert (user.folder / "downloaded/weight.txt").read_text() == "3.00"


def test_sign_ins_jobs_and_outputs_outlast_the_containers(trial, user):
    trial.compose("down")
    trial.up()
    assert "Submitted an example" not in trial.compose("logs seed")
    assert user(f"slipway cat {first_job(user)} weight.txt") == "3.00"


def test_removing_it_leaves_no_container_volume_or_network(trial):
    trial.compose("down --volumes")
    left = "docker ps --all --quiet; docker volume ls --quiet; docker network ls --quiet --filter=type=custom"
    assert trial.guest.run(left).stdout == ""


def first_job(user):
    return json.loads(user("slipway list 'My first job' --json"))[0]["id"]
