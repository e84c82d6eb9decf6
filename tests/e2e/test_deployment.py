"""The manual's ways to deploy and operate, each on an installation of its own beside the sandbox's, on its cluster."""

import json
import re
import secrets
import shlex
import shutil
from contextlib import ExitStack
from pathlib import Path
from urllib.parse import urlsplit

import psycopg
import pytest
import yaml
from django.utils.html import strip_tags

from jobs.examples import EXAMPLES
from portal.sandbox import example, services
from portal.sandbox.processes import Daemon, running
from tests.deploy import compose, manual
from tests.deploy.forms import send
from tests.deploy.server import Server, bare_environment, shell
from tests.e2e.jobs import FINAL, UNTIL_FINISHED
from tests.e2e.waiting import wait_for

PASSWORD = secrets.token_hex(12)
NAMESPACE = "slipway-two-research"


def with_kubectl(sandbox):
    return bare_environment(Path(json.loads((sandbox.home / "sandbox.json").read_text())["kubectl"]).parent)


def remove_jobs(sandbox, namespace):
    sandbox.kubectl("onprem", "delete", "jobs,services,configmaps", namespace, "--selector=slipway/job")


class Site:
    """The second installation, as its admin and its one researcher use it."""

    def __init__(self, server, sandbox):
        self.server, self.sandbox, self.token = server, sandbox, None

    def signed_in(self, user):
        with self.server.client() as visitor:
            send(visitor, "/accounts/login/", "login", {"login": user, "password": PASSWORD})
        client = self.server.client()
        client.cookies = visitor.cookies
        return client

    def act(self, model, action, pk=1, **more):
        with self.signed_in("admin") as admin:
            return send(admin, f"/admin/{model}/", "action", {"action": action, "_selected_action": pk} | more)

    def api(self, method, route, **options):
        with self.server.client(self.token) as client:
            response = client.request(method, f"/api/v1/jobs/{route}", **options)
        assert response.is_success, response.text
        return response

    def submit(self, **spec):
        roles = {"worker": {"replicas": 1, "gpus": 0, "cpu": "10m", "memory": "32Mi"}}
        base = {"name": "a", "image": self.sandbox.busybox_image, "command": UNTIL_FINISHED, "roles": roles}
        return self.api("POST", "", json=base | spec).json()["id"]

    def job(self, job):
        return self.api("GET", f"{job}/").json()

    def reach(self, job, state):
        shown = wait_for(lambda: self.job(job), 180, until=lambda shown: shown["state"] in (state, *FINAL))
        assert shown["state"] == state, shown["reason"]

    def held_back(self, job):
        wait_for(lambda: self.job(job)["reason"], 120, until=lambda reason: reason["code"] == "team_paused")

    def pods(self):
        """Those that nothing has begun to remove: (name, UID) by job."""
        found = self.sandbox.items("onprem", "pods", fieldSelector=f"metadata.namespace={NAMESPACE}")
        pods = {}
        for pod in (each["metadata"] for each in found):
            if "deletionTimestamp" not in pod:
                pods.setdefault(pod["labels"]["slipway/job"], []).append((pod["name"], pod["uid"]))
        return pods

    def finish(self, job):
        ((name, _),) = self.pods()[job]
        script = "(sleep 0.3; touch /tmp/finish) >/dev/null 2>&1 &"
        self.sandbox.kubectl("onprem", "exec", name, f"--namespace={NAMESPACE}", "--", "sh", "-c", script)

    def restore(self, script):
        self.server.stop()
        self.server.use_empty_database()
        printed = self.server.run(script)
        self.server.start()
        return printed


@pytest.fixture(scope="module")
def site(sandbox, tmp_path_factory):
    """Steps 2 to 7 of docs/deploying.md."""
    variables = {"SLIPWAY_NAMESPACE_PREFIX": "slipway-two", "SLIPWAY_HELPER_IMAGE": sandbox.busybox_image}
    with ExitStack() as stack:
        stack.callback(remove_jobs, sandbox, f"--namespace={NAMESPACE}")
        server = stack.enter_context(Server.installed(tmp_path_factory.mktemp("site"), **variables))
        script = manual.block("deploying", "3. The database and the first admin")
        script = script.replace("createsuperuser", "createsuperuser --no-input --username=admin --email=a@example.org")
        assert "no issues" in server.run(script, DJANGO_SUPERUSER_PASSWORD=PASSWORD)
        server.start()
        site = Site(server, sandbox)

        as_admin = with_kubectl(sandbox) | {"KUBECONFIG": sandbox.kubeconfigs["onprem"], "HOME": str(server.folder)}
        printed = shell(manual.block("deploying", "6. A cluster"), as_admin, manual.ROOT)
        admin = stack.enter_context(site.signed_in("admin"))
        kubeconfig = printed[printed.index("apiVersion") :].replace("\n", "\r\n")
        send(admin, "/admin/jobs/cluster/add/", "name", {"name": "basement", "kubeconfig": kubeconfig})
        report = send(admin, "/admin/jobs/cluster/", "action", {"action": "check_clusters", "_selected_action": 1})
        assert "One pod reached another" in report.text, strip_tags(report.text[report.text.index("Version") :])
        assert "Added basement/a100" in send(admin, report, "action", {}).text
        send(admin, "/admin/jobs/pool/1/change/", "price", {"price": "2"})

        user = {"username": "ada", "password1": PASSWORD, "password2": PASSWORD}
        send(admin, "/admin/accounts/user/add/", "username", user)
        quota = {"TOTAL_FORMS": 1, "0-gpu_type": "a100", "0-guarantee": 1, "0-limit": 2}
        member = {"TOTAL_FORMS": 1, "0-user": 2, "0-is_lead": "on"}
        inlines = {f"quotas-{k}": v for k, v in quota.items()} | {f"memberships-{k}": v for k, v in member.items()}
        send(admin, "/admin/quotas/team/add/", "slug", {"slug": "research"} | inlines)
        with site.signed_in("ada") as ada:
            site.token = re.search(r"slipway_\w{48}", send(ada, "/accounts/tokens/", "name", {"name": "a"}).text)[0]
        yield site


@pytest.mark.own_portal
def test_the_manual_leads_from_an_empty_server_to_a_first_job(site, sandbox, turn_at_onprem):
    spec = yaml.safe_load(manual.block("deploying", "8. The first job", "yaml")) | {"image": sandbox.busybox_image}
    job = site.api("POST", "", content=yaml.dump(spec), headers={"Content-Type": "application/yaml"}).json()["id"]
    site.reach(job, "succeeded")
    assert "Hello from worker-0" in site.api("GET", f"{job}/logs/").text
    with site.signed_in("ada") as ada:
        page = ada.get(f"http://{ada.base_url.host}/")
    assert page.url.scheme == "https" and "First job" in page.text
    with site.server.client(site.server.env["SLIPWAY_METRICS_TOKEN"]) as prometheus:
        assert 'slipway_team_gpus_limit{gpu_type="a100",team="research"} 2.0' in prometheus.get("/metrics").text
    assert any(json.loads(line).get("job") == job for line in site.server.log("worker").splitlines())


@pytest.mark.own_portal
def test_a_job_runs_through_a_key_rotation_and_an_upgrade(site):
    server, job = site.server, site.submit()
    site.reach(job, "running")
    old_key = server.env["SLIPWAY_SECRET_KEY"]
    server.stop()
    server.env["SLIPWAY_SECRET_KEY"] = secrets.token_hex(32)
    assert "current key: 1." in server.run(manual.block("operating", "Key rotation"), SLIPWAY_OLD_SECRET_KEYS=old_key)

    server.run("slipway manage migrate socialaccount 0005")
    with pytest.raises(AssertionError, match="Run `slipway manage migrate` first"):
        server.run("slipway manage serve worker")
    server.run(manual.block("operating", "Upgrade"))
    site.finish(job)
    server.start()
    site.reach(job, "succeeded")
    assert len(site.job(job)["attempts"]) == 1
    assert site.api("GET", f"{job}/logs/").text.count("started") == 1


@pytest.mark.own_portal
def test_a_restore_starts_nothing_twice_and_removes_nothing_unasked(site):
    server = site.server
    steady, finished = site.submit(), site.submit()
    for job in (steady, finished):
        site.reach(job, "running")
    server.sql("UPDATE quotas_team SET max_active_jobs = 2")
    started = site.submit()
    server.run(manual.block("operating", "Backup"))

    site.finish(finished)
    site.reach(finished, "succeeded")
    server.sql("UPDATE quotas_team SET max_active_jobs = NULL")
    newcomer = site.submit()
    for job in (started, newcomer):
        site.reach(job, "running")
    before = site.pods()

    printed = site.restore(manual.block("operating", "Restore"))
    listed = {tuple(found) for found in re.findall(r"^(goes on|in doubt|unknown) +(\w+)", printed, re.MULTILINE)}
    expected = {"goes on": [steady], "in doubt": [finished, started], "unknown": [started, newcomer]}
    assert listed == {(word, job) for word, jobs in expected.items() for job in jobs}
    for job in (finished, started):
        site.held_back(job)
    server.run('slipway manage shell -c "from jobs.reconciler import maintenance; maintenance.maintain(1)"')
    assert site.pods() == before

    site.api("POST", f"{finished}/cancel/")
    site.act("jobs/cluster", "remove_unknown_attempts", confirmed="yes")
    wait_for(lambda: server.sql("SELECT strangers FROM jobs_cluster"), 120, until=lambda rows: rows == [([],)])
    site.act("quotas/team", "resume")
    site.reach(started, "running")
    assert site.pods().keys() == {steady, started} and site.pods()[steady] == before[steady]
    for job in (steady, started):
        site.finish(job)
        site.reach(job, "succeeded")
    assert site.api("GET", f"{steady}/logs/").text.count("started") == 1


@pytest.mark.own_portal
def test_a_restore_without_its_last_command_still_starts_no_running_job_again(site):
    site.act("jobs/cluster", "drain")
    job = site.submit()
    site.server.run(manual.block("operating", "Backup"))
    site.act("jobs/cluster", "reopen")
    site.reach(job, "running")
    before = site.pods()

    site.restore(manual.block("operating", "Restore").splitlines()[0])
    site.server.sql("UPDATE jobs_cluster SET draining = false, strangers = '[]'")  # as just after a restore
    site.held_back(job)
    assert "database lacks" in site.api("GET", f"{job}/events/").text
    # The attempt that was taken back has the unknown attempt's number, and has ended.
    site.api("POST", f"{job}/cancel/")
    site.server.run('slipway manage shell -c "from jobs.reconciler import maintenance; maintenance.maintain(1)"')
    assert site.pods() == before
    assert site.server.sql("SELECT strangers FROM jobs_cluster") == [([f"{job}/1"],)]


def test_the_services_of_docker_compose_run_the_example(sandbox, tmp_path):
    """With no containers: folders stand in for volumes, and the sandbox's PostgreSQL and cluster for those two."""
    web_port, redis_port = services.free_port(), services.free_port()
    home, kubeconfig = tmp_path / "home", tmp_path / "admin/kubeconfig"
    for folder in (home, kubeconfig.parent, tmp_path / "access", tmp_path / "postgres"):
        folder.mkdir()
    shutil.copy(sandbox.kubeconfigs["onprem"], kubeconfig)
    own = {"SLIPWAY_HOME": str(home), "HOME": str(tmp_path), "SLIPWAY_NAMESPACE_PREFIX": "slipway-compose"}
    own |= {"SLIPWAY_EXAMPLE_IMAGE": sandbox.image, "SLIPWAY_HELPER_IMAGE": sandbox.busybox_image}
    own |= {"K3S_HOST": "127.0.0.1", "NAMESPACES": "slipway-compose-vision"} | with_kubectl(sandbox)

    with ExitStack() as stack:
        stack.callback(remove_jobs, sandbox, "--namespace=slipway-compose-vision")
        postgres = stack.enter_context(services.postgres(tmp_path / "postgres"))
        shutil.copy(tmp_path / "postgres/password", home / "postgres-password")
        with psycopg.connect(postgres, autocommit=True) as connection:
            connection.execute("CREATE DATABASE slipway")
        for name, service in compose.in_starting_order(compose.services(SLIPWAY_PORT=str(web_port))).items():
            if name in ("postgres", "k3s"):
                continue
            places = {
                **{"/keys/": f"{home}/", "/deploy/": f"{manual.ROOT}/deploy/", "/tmp/": f"{tmp_path}/{name}-"},
                **{"/admin/": f"{tmp_path}/admin/", "/access/": f"{tmp_path}/access/"},
                **{"postgres:5432": f"127.0.0.1:{urlsplit(postgres).port}", "redis:6379": f"127.0.0.1:{redis_port}"},
                **{"0.0.0.0": "127.0.0.1", "8000": str(web_port), "redis-cli": f"redis-cli -p {redis_port}"},
            }
            listening = ["--bind", "127.0.0.1", "--port", str(redis_port)] * (name == "redis")
            _bring_up(stack, name, service, places, listening, own, tmp_path)

        token = json.loads((home / "users.json").read_text())["vision-user"]["token"]
        api = stack.enter_context(example.client(f"http://127.0.0.1:{web_port}", token))
        (job,) = wait_for(lambda: api.get("jobs/").json()["results"], 400, until=lambda jobs: jobs[0]["state"] in FINAL)
        assert (job["state"], job["gpus"]) == ("succeeded", 2), job["reason"]

        spec = EXAMPLES["digits"].spec(sandbox.image) | {"outputs": True}
        (name,) = set(re.findall(r"claimName\W+([\w-]+)", api.post("jobs/preview/", json=spec).text))
        claim = ["persistentvolumeclaim", name, "--namespace=slipway-compose-vision"]
        wait_for(lambda: sandbox.get("onprem", *claim)["status"]["phase"] == "Bound")


def _bring_up(stack, name, service, places, more_arguments, own, folder):
    def here(text):
        return re.sub("|".join(map(re.escape, places)), lambda found: places[found[0]], text)

    command = [*map(here, (service["entrypoint"] or []) + service["command"]), *more_arguments]
    env = {key: here(value) for key, value in service.get("environment", {}).items()} | own
    if "healthcheck" in service:
        check = here(service["healthcheck"]["test"][1])
        with pytest.raises(AssertionError):
            shell(check, env)
        stack.enter_context(running(Daemon(name, command, folder, env=env)))
        wait_for(lambda: shell(check, env), 180, until=lambda _: True, every=1)
    else:
        shell(shlex.join(command), env)
