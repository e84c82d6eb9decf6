"""`make helm-check`: the chart on a real cluster, used through a real ingress controller with TLS."""

import random
import re
import secrets
import socket
from contextlib import suppress

import httpx
import pytest

from portal.sandbox.errors import SandboxError
from portal.sandbox.images import BUSYBOX
from slipway import Client
from tests.deploy.forms import Forms, send
from tests.e2e.jobs import FINAL
from tests.e2e.sandbox import require_nodes
from tests.e2e.waiting import wait_for
from tests.helm import cluster, images
from tests.helm.chart import CHART, NAMESPACE, HelmError, helm

HOST, SITES = "slipway.test", "slipway-jobs.test"
PASSWORD, METRICS_TOKEN = secrets.token_hex(12), secrets.token_hex(12)
SMALL = {"resources": {"requests": {"cpu": "10m"}}}
TICKING = "httpd -p 127.0.0.1:8000; i=0; until [ -e /tmp/finish ]; do echo tick $((i += 1)); sleep 1; done"


class Release:
    def __init__(self, own, port):
        self.cluster, self.url = own, f"https://{HOST}:{port}"
        self.values = {
            "url": self.url,
            "image": {"repository": images.PORTAL, "tag": "today"},
            "database": {"existingSecret": "postgres-app", "key": "uri"},
            "settings": {"SLIPWAY_HELPER_IMAGE": BUSYBOX, "SLIPWAY_STOP_GRACE_SECONDS": 5},
            "cluster": {"server": cluster.API_SERVER, "price": 2.5},
            "ingress": {"tlsSecret": "tls"},
            "sites": {"domain": SITES, "tlsSecret": "tls"},
            "networkPolicy": {"from": [{"namespaceSelector": {}}]},
            "monitoring": {"dashboard": {"enabled": True}},
        } | dict.fromkeys(("web", "worker", "beat", "watcher", "hooks"), SMALL)

    def helm(self, *arguments, **options):
        return helm(*arguments, f"--kubeconfig={self.cluster.kubeconfig}", "--wait", "--timeout=10m", **options)

    def deploy(self, **changes):
        self.values |= changes
        return self.helm("upgrade", "--install", "slipway", CHART, values=self.values)

    def kubectl(self, *arguments):
        return self.cluster.run(f"--namespace={NAMESPACE}", *arguments)

    def add_secret(self, name, data):
        metadata = {"name": name, "namespace": NAMESPACE}
        self.cluster.apply({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": data})

    def pods(self, namespace=NAMESPACE):
        return self.cluster.api.items(f"/api/v1/namespaces/{namespace}/pods")

    def await_readiness(self):
        wait_for(lambda: httpx.get(f"{self.url}/readyz").status_code, 180, until=lambda status: status == 200)

    def describe(self):
        parts = [self.kubectl("get", "pods,events")]
        parts.append(self.cluster.run("logs", "services", "--namespace=platform", "--all-containers", "--tail=15"))
        for pod in self.pods():
            with suppress(SandboxError):
                parts.append(self.kubectl("logs", pod["metadata"]["name"], "--prefix", "--tail=25"))
        return "\n".join(parts)


@pytest.fixture
def release(tmp_path, monkeypatch):
    require_nodes()
    tls = cluster.certificate(HOST, f"*.{SITES}")
    (tmp_path / "trusted.pem").write_text(tls["tls.crt"])
    with cluster.started(tmp_path) as own, cluster.ingress_port(own) as port:
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "trusted.pem"))
        monkeypatch.setenv("no_proxy", "*")
        look_up = socket.getaddrinfo  # stands in for DNS: every name is the ingress controller's
        monkeypatch.setattr(socket, "getaddrinfo", lambda _, *more, **options: look_up("127.0.0.1", *more, **options))
        release = Release(own, port)
        own.run("create", "namespace", NAMESPACE)
        own.run("label", "namespace", NAMESPACE, "pod-security.kubernetes.io/enforce=restricted")
        release.add_secret("tls", tls)
        yield release
        print(release.describe())  # pytest shows it after a failure


def reach(client, job, state):
    shown = wait_for(lambda: client.job(job), 300, until=lambda shown: shown["state"] in (state, *FINAL))
    assert shown["state"] == state, shown["reason"]
    return shown


def shown_in(admin, page, field):
    return next(fields[field] for _, fields in Forms(admin.get(page).text).forms if field in fields)


@pytest.mark.timeout(2400)
def test_a_job_runs_through_an_upgrade_an_uninstall_and_a_new_install(release, tmp_path):
    release.kubectl("wait", "--for=create", "configmap/kube-root-ca.crt")
    with pytest.raises(HelmError, match="needs a Secret postgres-app with the key uri"):
        release.deploy()
    keys = {"SLIPWAY_SECRET_KEY": secrets.token_hex(32), "SLIPWAY_METRICS_TOKEN": METRICS_TOKEN}
    release.add_secret("slipway", keys | {"REDIS_URL": cluster.REDIS_URL})
    release.add_secret("postgres-app", {"uri": cluster.DATABASE_URL})
    release.add_secret("slipway-admin", {"password": PASSWORD})
    notes = release.deploy()
    report = release.kubectl("logs", "job/slipway-bootstrap")
    assert "passed the check" in report and "cannot write outside its own namespaces" in report
    assert "Added the pool local/a100" in report
    release.await_readiness()

    # The admin signs in as the notes say, and has only a team left to add.
    template = re.search(r"'(go-template=.*)'", notes)[1]
    password = release.kubectl("get", "secret", "slipway-admin", f"--output={template}")
    admin = httpx.Client(base_url=release.url, follow_redirects=True, timeout=120)
    send(admin, "/accounts/login/", "login", {"login": "admin", "password": password})
    quota = {"TOTAL_FORMS": 1, "0-gpu_type": "a100", "0-guarantee": 1, "0-limit": 2}
    member = {"TOTAL_FORMS": 1, "0-user": 1, "0-is_lead": "on"}
    inlines = {f"quotas-{k}": v for k, v in quota.items()} | {f"memberships-{k}": v for k, v in member.items()}
    send(admin, "/admin/quotas/team/add/", "slug", {"slug": "research"} | inlines)
    token = re.search(r"slipway_\w{48}", send(admin, "/accounts/tokens/", "name", {"name": "a"}).text)[0]

    # An upload, a stream, a WebSocket and a site, all through the Ingress.
    client = Client(release.url, token, patience=120)
    (code := tmp_path / "code").mkdir()
    (code / "weights").write_bytes(random.Random(0).randbytes(20 * 2**20))
    (code / "index.html").write_text("served by the job")
    spec = {
        "name": "a",
        "image": BUSYBOX,
        "command": TICKING,
        "roles": {"worker": {"replicas": 1, "gpus": 1, "cpu": "10m", "memory": "256Mi"}},
    }
    job = client.submit(client.with_files(spec, [code]))["id"]
    reach(client, job, "running")
    with admin.stream("GET", f"/api/v1/jobs/{job}/stream/") as stream:
        assert any("tick 3" in line for line in stream.iter_lines())
    assert client.exec(job, "wc -c <weights").stdout.strip() == b"20971520"
    site = admin.get(f"/jobs/{job}/ports/open/", params={"replica": "worker-0", "port": 8000})
    assert (site.url.host, site.text) == (f"{job}-worker-0-8000.{SITES}", "served by the job")

    # Prometheus asks a pod by its address.
    address = next(pod["status"]["podIP"] for pod in release.pods() if "-web-" in pod["metadata"]["name"])
    scrape = ["wget", "-qO-", f"--header=Authorization: Bearer {METRICS_TOKEN}", f"http://{address}:8000/metrics"]
    assert 'slipway_jobs{state="running",team="research"} 1' in release.kubectl(
        "exec", "deployment/slipway-beat", "--", *scrape
    )

    # The next release has a migration, without which its processes refuse to start.
    send(admin, "/admin/jobs/cluster/1/change/", "region", {"region": "north"})
    send(admin, "/admin/jobs/pool/1/change/", "price", {"price": "7"})
    release.kubectl("delete", "secret", "slipway-admin")
    (pod,) = (each["metadata"]["uid"] for each in release.pods("slipway-research"))
    release.deploy(image={"repository": images.PORTAL, "tag": "next"})
    assert "9999_next_release... OK" in release.kubectl("logs", "job/slipway-migrate")
    wait_for(
        lambda: {each["spec"]["containers"][0]["image"] for each in release.pods()} == {f"{images.PORTAL}:next"}, 300
    )
    assert {status["restartCount"] for each in release.pods() for status in each["status"]["containerStatuses"]} == {0}
    release.await_readiness()
    assert client.exec(job, "echo still here").stdout == b"still here\n"

    release.helm("uninstall", "slipway")
    kinds = "deployments,services,ingresses,networkpolicies,configmaps,serviceaccounts,jobs,secrets,clusterroles"
    kinds += ",clusterrolebindings,validatingadmissionpolicies,validatingadmissionpolicybindings"
    assert {name for name in release.kubectl("get", kinds, "--output=name").split() if "slipway" in name} == {
        "job.batch/slipway-bootstrap",
        "job.batch/slipway-migrate",
        "secret/slipway",
    }

    release.deploy(admin={"username": ""})
    release.await_readiness()
    assert [each["metadata"]["uid"] for each in release.pods("slipway-research")] == [pod]
    client.exec(job, "(sleep 1; touch /tmp/finish) >/dev/null 2>&1 &")
    assert len(reach(client, job, "succeeded")["attempts"]) == 1
    ticks = re.findall(r"tick (\d+)", admin.get(f"/api/v1/jobs/{job}/logs/").text)
    assert ticks == [str(number + 1) for number in range(len(ticks))]
    assert "has had a cluster already" in release.kubectl("logs", "job/slipway-bootstrap")
    assert shown_in(admin, "/admin/jobs/cluster/1/change/", "region") == "north"
    assert float(shown_in(admin, "/admin/jobs/pool/1/change/", "price")) == 7
