"""docs/portable-subset.md says all that is rendered and granted, and nothing else."""

import re
from collections import defaultdict
from datetime import timedelta

import yaml
from django.conf import settings

from jobs.clusters.pools import target_anywhere
from jobs.clusters.profiles import profile_of
from jobs.workloads import Mount, Target, render, team_objects
from tests.jobs.workloads.launches import make_launch

ROWS = [
    [cell.strip() for cell in line.split("|")[1:-1]]
    for line in (settings.ASSETS / "docs" / "portable-subset.md").read_text().splitlines()
]
EVERYWHERE = {"apiVersion", "kind", "name", "metadata.name", "metadata.namespace", "metadata.labels"}


def rendered():
    spec = {
        "files": {"a": "a"},
        "workdir": "/app",
        "command": "a",
        "args": ["a"],
        "secrets": [{"name": "A", "path": "/a"}],
    }
    sidecar = {"name": "a", "image": "a", "startup_probe": "a", "host_mounts": {"host_path": "/a", "path": "/a"}}
    site = {"runtime_class": "a", "priority_class": "a", "run_as_user": 1, "network_min_gpus": 0, "sidecars": sidecar}
    target = target_anywhere(profile_of("onprem", site, {"capabilities": "IPC_LOCK"}), with_identity=False)
    given = {"secrets": {"A": "a"}, "registry_logins": {"docker.io": "a:b"}, "mounts": [Mount("claim", "", "/data")]}
    yield from render(make_launch(spec, pins=["a", "b"], target=target, output_claim="outputs", **given))
    yield from render(make_launch(target=Target(node_selector={"a": "b"}), deadline=timedelta(hours=1)))
    yield from render(make_launch({"roles": {"worker": {}}}))
    yield from team_objects("slipway-a", "a", "a", {"a": "b"})


def fields(body):
    nested = {f"{part}.{key}" for part in ("metadata", "spec") for key in body.get(part, ())}
    return (nested | body.keys() - {"metadata", "spec"}) - EVERYWHERE


def test_the_documented_fields_are_those_that_are_rendered():
    found = defaultdict(set)
    for manifest in rendered():
        found[manifest["kind"]] |= fields(manifest)
        if template := manifest.get("spec", {}).get("template"):
            pod = template["spec"]
            found["Pod template"] |= fields(template)
            found["Container"].update(*map(fields, pod["containers"] + pod.get("initContainers", [])))
            found["Volume"].update(*map(fields, pod["volumes"]))
    rows = [row for row in ROWS if len(row) == 2][2:]
    assert {kind: set(re.findall("`(.+?)`", listed)) for kind, listed in rows} == found


def test_the_documented_permissions_are_those_that_are_granted():
    granted = {
        (document["metadata"]["name"], resource, " ".join(rule["verbs"]))
        for file in (settings.ASSETS / "deploy").glob("*.yaml")
        for document in yaml.safe_load_all(file.read_text())
        for rule in document.get("rules", ())
        for resource in rule["resources"]
    }
    assert {tuple(row[:3]) for row in ROWS if len(row) == 4 and row[0].startswith("slipway")} == granted
