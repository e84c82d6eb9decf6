"""The file alone. tests/e2e/test_deployment.py runs its services."""

import json
import sys

import pytest

from tests.deploy import compose
from tests.deploy.manual import ROOT
from tests.deploy.server import shell


@pytest.fixture(scope="module")
def services():
    return compose.services(SLIPWAY_PORT="8001")


def test_only_the_portal_is_published_and_only_on_loopback(services):
    ports = [(name, p["host_ip"], p["published"]) for name, s in services.items() for p in s.get("ports", ())]
    assert ports == [("web", "127.0.0.1", "8001")]
    assert services["web"]["environment"]["SLIPWAY_URL"] == "http://127.0.0.1:8001"


def test_every_service_that_stays_has_a_health_check(services):
    assert {name for name, service in services.items() if "healthcheck" not in service} == {"keys", "migrate", "seed"}


def test_jobs_cannot_reach_the_stores_nor_the_portal_the_clusters_admin_key(services):
    for store in ("postgres", "redis"):
        assert not services[store]["networks"].keys() & services["k3s"]["networks"].keys()
    holders = {name for name, s in services.items() if any(v["source"] == "k3s-admin" for v in s["volumes"])}
    assert holders == {"k3s", "access"}


def test_the_image_runs_as_no_root(services):
    assert "\nUSER 10001\n" in (ROOT / "Dockerfile").read_text().rpartition("\nFROM ")[2]
    assert not any("user" in service for service in services.values())


def test_each_installation_makes_its_own_keys_and_keeps_them(tmp_path):
    def keys(name):
        (home := tmp_path / name).mkdir(exist_ok=True)
        shell(f"{sys.executable} deploy/compose_keys.py postgres:5432 redis:6379", {"SLIPWAY_HOME": str(home)}, ROOT)
        return json.loads((home / "env.json").read_text())

    first, other = keys("first"), keys("other")
    assert keys("first") == first
    assert [name for name in first if first[name] == other[name]] == ["DJANGO_SETTINGS_MODULE"]
