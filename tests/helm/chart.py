"""The chart, as Helm reads it."""

import json
import subprocess
import tempfile

import yaml

from portal.sandbox import cache, programs
from tests.deploy.manual import ROOT

CHART = ROOT / "deploy/helm/slipway"
NAMESPACE = "slipway-system"
REQUIRED = {"url": "https://slipway.example.org", "image": {"repository": "registry.example.org:5000/slipway"}}


class HelmError(Exception):
    pass


def program(version=4):
    specs = [f"kubernetes-helm {version}.*"]
    return cache.entry("helm", specs, lambda folder: programs.install(folder, "Helm", specs)) / "bin/helm"


def helm(*arguments, values=None, namespace=NAMESPACE, version=4):
    command = [program(version), *arguments, f"--namespace={namespace}", *(["--values=-"] if values else [])]
    with tempfile.TemporaryDirectory() as home:  # without the user's plugins and clusters
        done = subprocess.run(command, input=json.dumps(values), env={"HOME": home}, capture_output=True, text=True)
    if done.returncode:
        raise HelmError(done.stdout + done.stderr)
    return done.stdout


def render(release="slipway", namespace=NAMESPACE, version=4, **values):
    """The objects, by kind and name."""
    arguments = ["template", release, CHART, "--kube-version=1.30.0"]
    return by_name(helm(*arguments, values=REQUIRED | values, namespace=namespace, version=version))


def by_name(text):
    return {(each["kind"], each["metadata"]["name"]): each for each in yaml.load_all(text, yaml.CSafeLoader) if each}
