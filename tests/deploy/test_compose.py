"""The file alone. tests/e2e/test_deployment.py runs its services."""

import json
import shlex

import pytest

from portal.sandbox.home import TEAMS
from tests.deploy import compose
from tests.deploy.manual import ROOT
from tests.deploy.server import bare_environment, shell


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


def test_the_image_is_built_once_and_never_pulled(services):
    ours = [service for service in services.values() if service["image"] == services["keys"]["image"]]
    assert [name for name, service in services.items() if "build" in service] == ["keys"]
    assert {service["pull_policy"] for service in ours} == {"build", "never"}


def test_only_root_reads_the_checkout_since_its_files_may_be_private(services):
    assert [name for name, s in services.items() if any(v["type"] == "bind" for v in s["volumes"])] == ["access"]


def test_every_seeded_team_gets_a_claim_for_its_outputs(services):
    assert services["access"]["environment"]["NAMESPACES"].split() == [f"slipway-{team}" for team in TEAMS]


def test_each_installation_makes_its_own_keys_and_keeps_them(services, tmp_path):
    def keys(name):
        (home := tmp_path / name).mkdir(exist_ok=True)
        shell(shlex.join(services["keys"]["command"]), bare_environment() | {"SLIPWAY_HOME": str(home)})
        return json.loads((home / "env.json").read_text())

    first, other = keys("first"), keys("other")
    assert keys("first") == first
    assert [name for name in first if first[name] == other[name]] == ["DJANGO_SETTINGS_MODULE"]
