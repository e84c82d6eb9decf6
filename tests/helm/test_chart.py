"""What Helm makes of the chart, without a cluster. install.py installs it on one."""

import json
import shutil

import pytest
import yaml

import slipway
from jobs.kube.namespaces import OWN_NAMESPACE
from jobs.models import Cluster
from tests.deploy import manual
from tests.helm.chart import CHART, REQUIRED, HelmError, by_name, helm, render

PROCESSES = ("web", "worker", "beat", "watcher")
DEFAULTS = yaml.safe_load((CHART / "values.yaml").read_text())
SETTINGS = manual.table("operating", "Settings")
EVERYTHING = {
    "sites": {"domain": "slipway-jobs.example", "tlsSecret": "sites-tls"},
    "ingress": {"tlsSecret": "tls", "annotations": {"nginx.ingress.kubernetes.io/proxy-body-size": "64m"}},
    "settings": {"SLIPWAY_CODE_MAX_FILES": 1_000_000, "SLIPWAY_PREEMPT_BEFORE_GROWING": True, "SLIPWAY_CURRENCY": "€"},
    "kubeconfigs": {"existingSecret": "others"},
    "networkPolicy": {"from": [{"namespaceSelector": {"matchLabels": {"role": "ingress"}}}]},
    "monitoring": {part: {"enabled": True} for part in DEFAULTS["monitoring"]},
    "extraEnv": [{"name": "PGSSLROOTCERT", "value": "/ca/ca.crt"}],
    "extraEnvFrom": [{"secretRef": {"name": "bucket"}}],
    "extraVolumes": [{"name": "ca", "configMap": {"name": "ca"}}],
    "extraVolumeMounts": [{"name": "ca", "mountPath": "/ca"}],
    "nodeSelector": {"role": "system"},
    "priorityClassName": "high",
}


@pytest.fixture(scope="module")
def everything():
    return render(**EVERYTHING)


def pods(objects):
    found = {name: each for (kind, name), each in objects.items() if kind in ("Deployment", "Job")}
    return {name.removeprefix("slipway-"): each["spec"]["template"]["spec"] for name, each in found.items()}


def variables(pod):
    return {each["name"]: each.get("value", each.get("valueFrom")) for each in pod["containers"][0]["env"]}


@pytest.mark.parametrize("version", [3, 4])
def test_helm_3_and_4_find_no_fault_and_render_the_same(everything, version):
    helm("lint", "--strict", "--kube-version=1.30.0", CHART, values=REQUIRED | EVERYTHING, version=version)
    assert render(version=version, **EVERYTHING) == everything


def test_the_chart_follows_the_code():
    chart, schema = yaml.safe_load((CHART / "Chart.yaml").read_text()), (CHART / "values.schema.json").read_text()
    assert chart["version"] == chart["appVersion"] == slipway.__version__
    assert json.loads(schema)["properties"]["cluster"]["properties"]["provider"]["enum"] == Cluster.Provider.values


def test_the_permissions_are_those_of_the_access_manifest(everything):
    def rights(objects):
        kinds = ("ServiceAccount", "Role", "ClusterRole", "ValidatingAdmissionPolicy")
        found = {key: each for key, each in objects.items() if key[0].removesuffix("Binding") in kinds}
        text = json.dumps(sorted((key, each | {"metadata": None}) for key, each in found.items()))
        return json.loads(text.replace("the chart's `cluster.podSecurityLevels`", "`levels` in access.yaml"))

    assert rights(everything) == rights(by_name((manual.ROOT / "deploy/access.yaml").read_text()))
    assert everything["ServiceAccount", "slipway"]["metadata"]["namespace"] == OWN_NAMESPACE


def test_the_policy_follows_the_prefix_and_the_levels():
    objects = render(namespacePrefix="gpu", cluster={"podSecurityLevels": ["restricted"]})
    policy = objects["ValidatingAdmissionPolicy", "slipway"]["spec"]
    assert [each["expression"] for each in policy["variables"][:2]] == ['"gpu-"', '["restricted"]']
    assert variables(pods(objects)["worker"])["SLIPWAY_NAMESPACE_PREFIX"] == "gpu"


def test_every_pod_is_confined_and_gets_the_settings_and_the_extras(everything):
    assert pods(everything).keys() == {*PROCESSES, "migrate", "bootstrap"}
    for pod in pods(everything).values():
        (container,), env = pod["containers"], variables(pod)
        assert pod["securityContext"]["runAsNonRoot"] and container["securityContext"]["readOnlyRootFilesystem"]
        assert [env[name] for name in EVERYTHING["settings"]] == ["1000000", "true", "€"]
        assert env.keys() - {"HOME", "DJANGO_SUPERUSER_PASSWORD"} - SETTINGS.keys() == {"PGSSLROOTCERT"}
        assert [each["secretRef"]["name"] for each in container["envFrom"]] == ["slipway", "bucket"]
        assert [each["name"] for each in container["volumeMounts"]] == [each["name"] for each in pod["volumes"]]
        assert (pod["volumes"][-1]["name"], pod["nodeSelector"]) == ("ca", {"role": "system"})


def test_the_migration_uses_no_object_that_the_release_has_yet_to_make(everything):
    pod = pods(everything)["migrate"]
    assert "serviceAccountName" not in pod and [each["name"] for each in pod["volumes"]] == ["tmp", "ca"]


def test_only_the_bootstrap_gets_the_admins_password(everything):
    assert [name for name, pod in pods(everything).items() if "slipway-admin" in json.dumps(pod)] == ["bootstrap"]


@pytest.mark.parametrize(("price", "flags"), [(None, []), (0, ["--price=0"]), (2.5, ["--price=2.5"])])
def test_a_free_pool_is_told_from_one_without_a_price(price, flags):
    arguments = pods(render(cluster={"price": price}))["bootstrap"]["containers"][0]["args"]
    assert [each for each in arguments if "price" in each] == flags


def test_the_portal_and_the_sites_each_have_their_own_certificate_and_limit(everything):
    def shown(name):
        ingress = everything["Ingress", name]
        limit = ingress["metadata"]["annotations"]["nginx.ingress.kubernetes.io/proxy-body-size"]
        return ingress["spec"]["rules"][0]["host"], ingress["spec"]["tls"][0]["secretName"], limit

    assert shown("slipway") == ("slipway.example.org", "tls", "64m")
    assert shown("slipway-sites") == ("*.slipway-jobs.example", "sites-tls", "0")


def test_a_portal_for_other_clusters_only_goes_into_any_namespace_and_has_no_rights():
    objects = render("x" * 53, "tools", cluster={"enabled": False}, admin={"username": ""})
    kinds = {"Deployment", "Job", "Service", "Ingress", "ServiceAccount", "PodDisruptionBudget"}
    assert {kind for kind, _ in objects} == kinds
    assert max(len(name) for _, name in objects) <= 63
    assert "serviceAccountToken" not in json.dumps(list(objects.values()))


def test_the_manuals_values_are_accepted_and_it_names_every_value():
    examples = [("deploying", "With Helm"), ("helm", "Values"), ("helm", "The way in")]
    for page, heading in examples:
        assert render(**yaml.safe_load(manual.block(page, heading, "yaml")))
    named = {name.partition(".")[0] for name in manual.table("helm", "Values")}
    assert named == DEFAULTS.keys()


def test_a_key_that_is_left_empty_counts_as_empty():
    def emptied(values):
        """As YAML reads a key whose lines are commented out."""
        found = {key: None if value in ({}, [], "") else value for key, value in values.items()}
        return {key: emptied(value) if isinstance(value, dict) else value for key, value in found.items()}

    monitoring = {"monitoring": {part: {"enabled": True, "labels": None} for part in ("prometheusRule", "dashboard")}}
    objects = render(**emptied(DEFAULTS) | REQUIRED | monitoring)
    assert render().items() <= objects.items()
    assert "grafana_dashboard" not in objects["ConfigMap", "slipway-dashboard"]["metadata"]["labels"]


def test_the_second_try_of_a_failed_install_also_says_how_to_sign_in(tmp_path):
    # Without a cluster, Helm shows a chart's notes only if they are rendered as an object.
    chart = shutil.copytree(CHART, tmp_path / "slipway")
    (chart / "templates/NOTES.txt").rename(chart / "templates/_notes.txt")
    (chart / "templates/notes.yaml").write_text('notes: {{ include "slipway/templates/_notes.txt" . | quote }}')
    options = "--is-upgrade", "--kube-version=1.30.0", "--show-only=templates/notes.yaml"
    notes = yaml.safe_load(helm("template", "slipway", chart, *options, values=REQUIRED))["notes"]
    assert "get secret slipway-admin" in notes and "Keep a copy of SLIPWAY_SECRET_KEY" in notes


@pytest.mark.parametrize(
    ("given", "error"),
    [
        ({"url": "", "image": {}}, "(?s)Set `url` to.*Set `image.repository` to"),
        ({"url": "slipway.example.org"}, "must be a scheme and a host"),
        ({"url": "https://example.org/slipway"}, "with no path"),
        ({"url": "http://192.0.2.1"}, "needs a DNS name"),
        ({"url": "http://example.org", "ingress": {"tlsSecret": "tls"}}, "must start with https"),
        ({"image": {"repository": "example.org/slipway:1"}}, "ends in a tag"),
        ({"sites": {"domain": "jobs.slipway.example.org"}}, "overlaps"),
        ({"sites": {"domain": "example.org"}}, "overlaps"),
        ({"namespace": "tools"}, "install into the namespace slipway-system, not tools"),
        ({"namespace": "slipway-portal", "cluster": {"enabled": False}}, "could become a team's"),
        ({"settings": {"SLIPWAY_URL": "a"}}, "In place of `settings.SLIPWAY_URL`, set `url`"),
        ({"settings": {"DATABASE_URL": "a"}}, "into the Secret slipway"),
        ({"cluster": {"createAccess": False}, "serviceAccount": {"annotations": {"a": "b"}}}, "that of access.yaml"),
        ({"web": {"replica": 3}}, "'/web'.*'replica' not allowed"),
        ({"cluster": {"provider": "aws"}}, "must be one of 'onprem', 'eks'"),
        ({"cluster": {"price": -1}}, "/cluster/price"),
        ({"cluster": {"price": 0.12345}}, "four after it"),
        ({"namespacePrefix": "kube"}, "could write in kube-system"),
        ({"podLabels": {"app.kubernetes.io/name": "ours"}}, "Remove app.kubernetes.io/name from"),
        ({"ingress": None}, "missing property 'ingress'"),
    ],
)
def test_a_mistake_in_the_values_is_named(given, error):
    with pytest.raises(HelmError, match=error):
        render(**given)
