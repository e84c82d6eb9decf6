"""The alert rules and the dashboard, against promtool and what /metrics really exports."""

import json
import re
import shutil
import tempfile
from datetime import timedelta
from pathlib import Path

import pytest
import yaml
from django.utils import timezone
from prometheus_client.parser import text_string_to_metric_families

from jobs import lifecycle
from jobs.models import Attempt, Cluster, Installation, Pool
from jobs.scheduling.passes import run_pass
from portal.sandbox import cache, debian
from portal.sandbox.processes import run
from tests.deploy import manual
from tests.deploy.test_metrics import submit
from tests.factories import make_pool, make_team, make_user
from tests.helm.chart import CHART, render

ALERTS = CHART / "files/alerts.yaml"
RULES = yaml.safe_load(ALERTS.read_text())["groups"][0]["rules"]
DASHBOARD = json.loads((CHART / "files/dashboard.json").read_text())
TARGETS = [target for panel in DASHBOARD["panels"] for target in panel.get("targets", ())]


def promtool(*arguments):
    """The system's own, or else Debian's: conda-forge's Prometheus comes without it."""
    program = shutil.which("promtool") or cache.entry("promtool", "prometheus", _unpack_promtool) / "promtool"
    return run(program, *arguments)


def _unpack_promtool(folder):
    if not shutil.which("apt-get"):
        pytest.skip("promtool is not installed.")
    with tempfile.TemporaryDirectory(dir=folder) as name:
        for package in ("prometheus", "promtool"):  # some systems package it apart
            debian.unpack([package], Path(name), package)
            if (program := Path(name, "usr/bin/promtool")).exists():
                program.rename(folder / "promtool")
                return
    pytest.fail("apt has no promtool.")


@pytest.fixture
def evaluate(db, client, settings, tmp_path):
    """Has promtool compare queries with their values, over a scrape of two web processes of a busy installation."""
    make_pool()
    Pool.objects.update(scaler="cluster_api", max_nodes=2)
    member = make_user("vision-user", make_team())
    for _ in range(3):
        submit(member, 4, timedelta(minutes=1))
    run_pass()
    lifecycle.bind(Attempt.objects.get(state="scaling"), {"worker-0": "new"}, "")
    Cluster.objects.update(seen_at=timezone.now())
    Installation.objects.update(ticked_at=timezone.now(), watched_at=timezone.now())
    settings.SLIPWAY_METRICS_TOKEN = "token"
    scrape = client.get("/metrics", headers={"Authorization": "Bearer token"}).text
    samples = [sample for family in text_string_to_metric_families(scrape) for sample in family.samples]
    series = [
        {"series": f"{each.name}{_labels(each.labels, job='slipway', instance=web)}", "values": f"{each.value:f}"}
        for each in samples
        for web in "ab"
    ]

    def compare(expected):
        filled = {query.replace("$job", "slipway").replace("$team", ".*"): value for query, value in expected.items()}
        checks = [{"expr": query, "exp_samples": [{"labels": "{}", "value": value}]} for query, value in filled.items()]
        file = tmp_path / "test.yaml"
        file.write_text(yaml.dump({"tests": [{"interval": "1m", "input_series": series, "promql_expr_test": checks}]}))
        assert "SUCCESS" in promtool("test", "rules", file)

    return compare


def _labels(labels, **more):
    return "{" + ",".join(f'{name}="{value}"' for name, value in (labels | more).items()) + "}"


def has_series(query, text):
    """A query that gives 1 if `query` has a series with every label that `text` shows."""
    for label in re.findall(r"{{ ?(?:\$labels\.)?(\w+) ?}}", text):
        query = f"({query}) unless on ({label}) vector(1)"  # drops the series that lack it
    return f"group({query})"


def test_promtool_accepts_the_rules_and_they_fire_as_meant():
    assert f"{len(RULES)} rules found" in promtool("check", "rules", ALERTS)
    cases = Path(__file__).with_name("alerts.test.yaml")
    assert "SUCCESS" in promtool("test", "rules", cases)
    names = {rule["alert"] for rule in RULES}
    assert names == set(re.findall(r"Slipway[A-Z]\w+", cases.read_text()))
    assert names == manual.table("operating", "Alerts and a dashboard").keys()


def test_every_query_finds_series_that_slipway_exports_with_the_labels_that_it_shows(evaluate):
    queries = {has_series(target["expr"], target.get("legendFormat", "")): 1 for target in TARGETS}
    for rule in RULES:
        for selector in re.findall(r"slipway_\w+{.*?}", rule["expr"]):
            queries[has_series(selector, "")] = 1
        measured = rule["expr"].partition(" > ")[0].removeprefix("absent")
        queries[has_series(measured, rule["annotations"]["summary"])] = 1
    stats = {panel["title"]: panel["targets"][0]["expr"] for panel in DASHBOARD["panels"] if panel["type"] == "stat"}
    evaluate(queries | {stats["Queued jobs"]: 1, stats["GPUs in use"]: 8, stats["GPUs on nodes"]: 4})


def test_the_chart_gives_the_rules_the_job_that_its_service_monitor_sets():
    parts = ("serviceMonitor", "prometheusRule", "dashboard")
    objects = render(monitoring={part: {"enabled": True, "labels": {"release": "ours"}} for part in parts})
    monitor, rules = objects["ServiceMonitor", "slipway"], objects["PrometheusRule", "slipway"]
    (endpoint,), service = monitor["spec"]["endpoints"], objects["Service", "slipway"]
    assert monitor["spec"]["selector"]["matchLabels"].items() <= service["metadata"]["labels"].items()
    assert endpoint["port"] == service["spec"]["ports"][0]["name"]
    jobs = {job for rule in rules["spec"]["groups"][0]["rules"] for job in re.findall(r'job="(.*?)"', rule["expr"])}
    assert jobs == {endpoint["relabelings"][0]["replacement"]} and rules["metadata"]["labels"]["release"] == "ours"
    assert json.loads(objects["ConfigMap", "slipway-dashboard"]["data"]["slipway.json"]) == DASHBOARD
