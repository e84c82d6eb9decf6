"""Policies that a cluster's own admins put on a namespace. The API server enforces each of them for real."""

import json
import secrets
from contextlib import contextmanager, suppress

import pytest

from tests.e2e.waiting import wait_for

_ADMISSION = "admissionregistration.k8s.io"
_NAME = "site-policy"
_ENFORCE = "pod-security.kubernetes.io/enforce"


def limit_range(**limits):
    spec = {"limits": [{"type": "Container", **limits}]}
    return lambda _: [{"apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": _NAME}, "spec": spec}]


def resource_quota(hard):
    return lambda _: [
        {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": _NAME}, "spec": {"hard": hard}}
    ]


def denying(resource, message, unless="false"):
    rules = {"validations": [{"expression": unless, "message": message, "reason": "Forbidden"}]}
    binding = {"validationActions": ["Deny"]}
    return lambda namespace: _admission("v1", "ValidatingAdmissionPolicy", namespace, resource, rules, binding)


def patching(resource, path, value):
    patch = {"expression": f"[JSONPatch{{op: 'add', path: '{path}', value: {value}}}]"}
    rules = {"reinvocationPolicy": "Never", "mutations": [{"patchType": "JSONPatch", "jsonPatch": patch}]}
    return lambda namespace: _admission("v1beta1", "MutatingAdmissionPolicy", namespace, resource, rules, {})


def sidecar(image):
    """It never ends by itself, as a service mesh's proxy does not."""
    command = json.dumps(["sh", "-c", 'trap "exit 1" TERM; while true; do sleep 0.2; done'])
    container = f"Object.spec.containers{{name: 'proxy', image: '{image}', command: {command}}}"
    return patching("pods", "/spec/containers/-", container)


def require_mutating_policies(sandbox):
    if sandbox.minor_version < 34:
        pytest.skip("The test changes objects with a MutatingAdmissionPolicy, which needs Kubernetes 1.34.")


@contextmanager
def applied(sandbox, cluster, namespace, *policies):
    if mutates := any(o["kind"] == "MutatingAdmissionPolicy" for policy in policies for o in policy(namespace)):
        require_mutating_policies(sandbox)
    with suppress(AssertionError):  # Slipway has made it, if the team has run a job there
        sandbox.kubectl(cluster, "create", "namespace", namespace)
    # Other tests' idle readers would count against a ResourceQuota.
    sandbox.kubectl(cluster, "delete", "pods", f"--namespace={namespace}", "--selector=slipway/reader", "--force")
    # The API server loads admission policies a moment later. One more of each kind shows when it has.
    mark = secrets.token_hex(4)
    last = [denying("secrets", mark, unless=f"object.metadata.name != '{mark}'")]
    if mutates:
        last = [
            patching("secrets", "/type", f"object.metadata.name == '{mark}' ? '{mark}' : object.type"),
            denying("secrets", mark, unless=f"object.type != '{mark}'"),
        ]
    objects = {"apiVersion": "v1", "kind": "List", "items": [o for p in (*policies, *last) for o in p(namespace)]}
    where = f"--namespace={namespace}"

    def answer():
        try:
            return sandbox.kubectl(cluster, "create", "secret", "generic", mark, "--dry-run=server", "-o=yaml", where)
        except AssertionError as refusal:
            return str(refusal)

    sandbox.kubectl(cluster, "create", where, "--filename=-", input=objects)
    try:
        wait_for(answer, until=lambda text: f"denied request: {mark}" in text)
        quotas = f"metadata.namespace={namespace}"
        wait_for(lambda: all(q["status"] for q in sandbox.items(cluster, "resourcequotas", fieldSelector=quotas)))
        yield
    finally:
        sandbox.kubectl(cluster, "delete", where, "--filename=-", input=objects)
        wait_for(answer, until=lambda text: "type: Opaque" in text)


@contextmanager
def pod_security(sandbox, cluster, namespace, level):
    def enforce(level):
        sandbox.kubectl(cluster, "label", "--overwrite", f"namespace/{namespace}", f"{_ENFORCE}={level}")

    enforce(level)
    try:
        yield
    finally:
        enforce("baseline")


def _admission(version, kind, namespace, resource, rules, binding):
    name, group = f"site-{secrets.token_hex(4)}", "batch" if resource == "jobs" else ""
    match = {
        "resourceRules": [
            {"apiGroups": [group], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": [resource]}
        ],
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}},
    }
    header = {"apiVersion": f"{_ADMISSION}/{version}", "metadata": {"name": name}}
    return [
        header | {"kind": kind, "spec": {"matchConstraints": match, **rules}},
        header | {"kind": f"{kind}Binding", "spec": {"policyName": name, **binding}},
    ]
