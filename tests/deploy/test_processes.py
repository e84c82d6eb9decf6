"""The four processes as `slipway manage serve` runs them, with production settings, PgBouncer and Redis over TLS."""

import json
from urllib.parse import quote

import httpx
import pytest
from django.db import OperationalError, connections
from django.db.utils import ConnectionHandler

from jobs.models import Installation
from portal.sandbox import services
from tests.deploy.pgbouncer import pgbouncer
from tests.deploy.server import PROCESSES, Server
from tests.deploy.test_settings import load
from tests.deploy.tls_redis import tls_redis
from tests.e2e.waiting import wait_for


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("server")
    with (
        services.postgres(folder / "postgres") as postgres,
        pgbouncer(folder / "pgbouncer", postgres) as pooled,
        tls_redis(folder / "redis") as (redis, authority),
    ):
        server = Server(folder, pooled, f"{redis}?ssl_ca_certs={quote(str(authority))}", {})
        try:
            server.run("slipway manage migrate")
            server.start()
            yield server
        finally:
            server.stop()


@pytest.mark.parametrize("is_web", ["0", "1"])
def test_a_transaction_may_idle_for_a_minute_at_most(server, monkeypatch, django_db_blocker, is_web):
    loaded, _ = load(monkeypatch, DATABASE_URL=server.env["DATABASE_URL"], SLIPWAY_WEB_PROCESS=is_web)
    # Django keeps its pools by alias, so this must not be the tests' own.
    handler = ConnectionHandler({"default": {}, "other": loaded["DATABASES"]["default"]})
    connection = connections["other"] = handler["other"]
    try:
        with django_db_blocker.unblock(), connection.cursor() as cursor:
            assert cursor.execute("SHOW idle_in_transaction_session_timeout").fetchone() == ("1min",)
    finally:
        connection.close()
        connection.close_pool()
        del connections["other"]


def test_every_process_logs_json_and_nothing_else(server):
    with server.client() as client:
        client.get("/nowhere%0Aforged")
    wait_for(lambda: "uvicorn.access" in server.log("web") and "forged" in server.log("web"))
    records = {name: [json.loads(line) for line in server.log(name).splitlines()] for name in PROCESSES}
    assert {"uvicorn.error", "uvicorn.access", "django.request"} <= {record["logger"] for record in records["web"]}


@pytest.mark.parametrize(
    ("process", "silent"),
    [("watcher", {"watcher"}), ("beat", {"worker"}), ("worker", {"worker", "scheduler"})],
)
def test_a_dead_process_fails_readiness_and_its_own_check_but_pages_stay_up(server, process, silent):
    def silent_parts():
        server.forget_heartbeats()
        living = {"worker", "scheduler", "watcher"} - silent
        answer = wait_for(server.readiness, until=lambda answer: all(answer.json()[part] for part in living))
        return answer.status_code, {part for part, alive in answer.json().items() if not alive}

    server.stop(process)
    server.pulse(process).unlink()
    wait_for(silent_parts, until=lambda seen: seen == (503, silent))
    with server.client() as client:
        assert client.get("/healthz").status_code == 200
    assert not server.pulse(process).exists()
    server.start()
    wait_for(server.pulse(process).exists)


def test_a_watcher_whose_loop_fails_stops_touching_its_file(server):
    def failures():
        return server.log("watcher").count("jobs_cluster")

    before = failures()
    server.sql("ALTER TABLE jobs_cluster RENAME TO elsewhere")  # the loop reads it, after queries that still succeed
    try:
        wait_for(lambda: failures() > before)
        server.pulse("watcher").unlink(missing_ok=True)
        seen = failures()
        wait_for(lambda: failures() > seen + 2)
        assert not server.pulse("watcher").exists()
    finally:
        server.sql("ALTER TABLE elsewhere RENAME TO jobs_cluster")
    wait_for(server.pulse("watcher").exists)


def test_a_scheduler_that_is_stuck_fails_readiness_though_its_worker_lives(server):
    server.sql("ALTER TABLE jobs_pool RENAME TO elsewhere")  # every pass reads it
    try:
        wait_for(lambda: "jobs_pool" in server.log("worker"))
        server.forget_heartbeats()
        answer = wait_for(server.readiness, until=lambda answer: answer.json()["worker"])
        assert (answer.status_code, answer.json()["scheduler"]) == (503, False)
    finally:
        server.sql("ALTER TABLE elsewhere RENAME TO jobs_pool")
    failures = [json.loads(line) for line in server.log("worker").splitlines() if "jobs_pool" in line]
    assert any(
        record["logger"].startswith("jobs.scheduling") and "Traceback" in record["exception"] for record in failures
    )


def test_only_the_routes_for_monitoring_answer_at_a_pods_address(server):
    headers = {"Host": "192.0.2.7:8000", "Authorization": f"Bearer {server.env['SLIPWAY_METRICS_TOKEN']}"}
    with httpx.Client(base_url=f"http://127.0.0.1:{server.port}", headers=headers, trust_env=False, timeout=60) as pod:
        assert [pod.get(route).status_code for route in ("/livez", "/healthz", "/metrics")] == [200, 200, 200]
        assert pod.get("/readyz").json()["database"]
        assert pod.get("/accounts/login/", headers={"X-Forwarded-Proto": "https"}).status_code == 400


@pytest.mark.parametrize(("scheme", "status"), [("https", 401), ("wss", 401), ("ws", 301)])
def test_a_proxy_may_call_a_secure_handshake_https_or_wss(server, scheme, status):
    headers = {"Upgrade": "websocket", "Connection": "Upgrade", "X-Forwarded-Proto": scheme}
    headers |= {"Sec-WebSocket-Version": "13", "Sec-WebSocket-Key": "A" * 22 + "=="}
    url = f"http://127.0.0.1:{server.port}/api/v1/jobs/abc/exec/"
    headers["Host"] = httpx.URL(server.env["SLIPWAY_URL"]).host
    assert httpx.get(url, headers=headers, trust_env=False, timeout=60).status_code == status


def test_liveness_needs_no_database(client):
    assert client.get("/livez").status_code == 200  # pytest-django would refuse a query


@pytest.mark.parametrize("route", ["/healthz", "/readyz"])
def test_both_checks_fail_without_the_database(client, monkeypatch, route):
    def refuse():
        raise OperationalError

    monkeypatch.setattr(Installation, "get", refuse)
    response = client.get(route)
    assert (response.status_code, response.json()) == (503, {"database": False})
