"""Tries all that Slipway needs of a cluster, and says how to fix what fails. It takes seconds, and no GPU."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial

import yaml
from django.conf import settings
from django.utils import timezone

from jobs.clusters import identity, policies, sources
from jobs.clusters.connections import connect, helper_pods_in, team_namespace
from jobs.clusters.findings import Finding, Result, passed
from jobs.clusters.pool_warnings import pool_warnings
from jobs.clusters.pools import rule_of
from jobs.clusters.profiles import profile_of
from jobs.clusters.proposals import Proposal, gpu_model_of, gpu_resource_of, propose
from jobs.clusters.scalers import scaler_of
from jobs.kube import probes
from jobs.kube.client import Api, Object
from jobs.kube.errors import ClusterError, Refused
from jobs.kube.namespaces import Namespace
from jobs.kube.nodes import NodeReport
from jobs.models import Cluster, Pool
from jobs.workloads import TEAM_LABEL
from slipway.text import counted

OLDEST_VERSION = (1, 30)
_APPLY = "Apply deploy/access.yaml with admin rights, and use the credential that deploy/kubeconfig.sh prints."
_UPGRADE = "Apply the new deploy/access.yaml."
# Earlier releases' manifests lack these, and jobs run without them.
_OPTIONAL_RESOURCES = {"resourcequotas", "resourceslices", "pods/portforward", "pods/ephemeralcontainers"}
_OPTIONAL_RIGHTS = {"watch events"}


class Inconclusive(Exception):
    """Worth an admin's attention, yet jobs may run."""


@dataclass
class Report:
    findings: list[Finding] = field(default_factory=list)
    proposals: list[Proposal] = field(default_factory=list)
    is_complete: bool = False  # it stops early at what no job can do without

    @property
    def passed(self) -> bool:
        return passed(self.findings)

    @property
    def summary(self) -> str:
        if self.passed:
            return "passed the check"
        return "has faults that keep jobs from running" if self.is_complete else "cannot run jobs yet"

    def try_(self, subject: str, probe: Callable[[], str | list[Finding]], remedy: str = "") -> bool:
        try:
            found = probe()
        except Inconclusive as warning:
            found = [Finding(subject, Result.WARNING, str(warning))]
        except ClusterError as error:
            found = [Finding(subject, Result.FAILED, f"{str(error).rstrip('. ')}. {remedy}".strip())]
        findings = [Finding(subject, Result.OK, found)] if isinstance(found, str) else found
        self.findings += findings
        return passed(findings)


def check(cluster: Cluster) -> Report:
    report, namespace = Report(), team_namespace(cluster, "cluster-check")
    remedy = "Slipway needs Kubernetes 1.30 or later, an address that it can reach, and a valid credential."
    if not report.try_("Version", lambda: _version(connect(cluster)), remedy):
        return report
    api = connect(cluster)
    if not report.try_("Permissions", lambda: _permissions(api, namespace), _APPLY):
        return report
    report.try_("Confinement", lambda: _confinement(api), _APPLY)
    is_unique = report.try_("Identity", lambda: _identity(cluster))
    report.try_("Kueue", lambda: _kueue(api))
    nodes: list[NodeReport] = []
    dra_nodes: set[str] = set()
    report.try_("Nodes", lambda: _nodes(api, cluster, nodes), _APPLY)
    report.try_("DRA", lambda: _dra(api, nodes, dra_nodes))
    if is_unique:
        report.try_("Proposals", lambda: _propose(api, cluster, nodes, dra_nodes, report.proposals), _APPLY)
    remedy = "Check the cluster's DNS and pod network, and that its nodes can pull SLIPWAY_HELPER_IMAGE."
    report.try_("DNS", lambda: _dns(cluster, namespace, nodes), remedy)
    for pool in cluster.pools.all():
        remedy = "Check the pool's MachineDeployment, and apply deploy/cluster-api.yaml."
        report.try_(f"Pool {pool.name}", partial(_pool, pool, nodes), remedy)
    report.try_("Policies", lambda: _policies(api, cluster, namespace))
    report.try_("Utilisation", lambda: sources.try_source(cluster, timezone.now()))
    report.is_complete = True
    return report


def _version(api: Api) -> str:
    version = probes.server_version(api)
    if tuple(map(int, re.findall(r"\d+", version)[:2])) < OLDEST_VERSION:
        raise ClusterError(f"It runs Kubernetes {version}")
    return f"It runs Kubernetes {version}."


def _permissions(api: Api, namespace: Namespace) -> str:
    wanted, lacking = [], {}
    for role, scope in (("slipway", ""), ("slipway-team", namespace.name)):
        if scope:
            namespace.prepare(api, again=True)
        for access in permissions_of(role):
            wanted.append(access)
            if not probes.is_allowed(api, access | {"namespace": scope}):
                resource = f"{access['resource']}/{access['subresource']}".rstrip("/")
                lacking[f"{access['verb']} {resource}"] = resource
        if {resource for right, resource in lacking.items() if right not in _OPTIONAL_RIGHTS} - _OPTIONAL_RESOURCES:
            raise ClusterError(f"Slipway may not {', '.join(lacking)}")
    if lacking:
        raise Inconclusive(f"Jobs can run, but Slipway may not {', '.join(lacking)}. {_UPGRADE}")
    return f"All {len(wanted)} are granted."


def permissions_of(role: str) -> Iterator[Object]:
    """Read from the manifest that grants them, so the two cannot differ."""
    documents = yaml.safe_load_all((settings.ASSETS / "deploy" / "access.yaml").read_text())
    rules = next(d["rules"] for d in documents if (d["kind"], d["metadata"]["name"]) == ("ClusterRole", role))
    for rule in rules:
        for resource, _, subresource in (name.partition("/") for name in rule["resources"]):
            what = {"group": rule["apiGroups"][0], "resource": resource, "subresource": subresource}
            yield from (what | {"verb": verb, "name": rule.get("resourceNames", [""])[0]} for verb in rule["verbs"])


def _confinement(api: Api) -> str:
    if probes.can_create_any_namespace(api):
        raise Inconclusive(f"This credential can write outside Slipway's namespaces. {_APPLY}")
    return "Slipway cannot write outside its own namespaces."


def _identity(cluster: Cluster) -> str:
    identity.identify_others(cluster)
    identity.identify(cluster)
    if not cluster.uid:
        raise Inconclusive("It has no Service default/kubernetes, by which Slipway tells clusters apart.")
    if others := ", ".join(identity.duplicates_of(cluster).values_list("name", flat=True)):
        raise ClusterError(identity.duplicate_warning(cluster) or f"Its Kubernetes is in use as {others}")
    return "No other cluster is the same Kubernetes."


def _kueue(api: Api) -> str:
    if probes.serves(api, "kueue.x-k8s.io"):
        raise Inconclusive(
            "It is installed. If it manages Slipway's Jobs, it suspends them and they never start. Exclude the "
            f"namespaces that have the label {TEAM_LABEL} in its managedJobsNamespaceSelector."
        )
    return "It is not installed."


def _nodes(api: Api, cluster: Cluster, nodes: list[NodeReport]) -> str:
    nodes.extend(probes.list_nodes(api))
    found = f"It has {len(nodes)}, of which {len(_in_no_pool(cluster, nodes))} are in no pool."
    profile = profile_of(cluster.provider, cluster.profile)
    if hiding := [node.name for node in nodes if gpu_model_of(node, profile) and not gpu_resource_of(node)]:
        raise Inconclusive(f"{found} {_named(hiding)}: a GPU label, but no GPU to allocate. Look at the device plugin.")
    return found


def _dra(api: Api, nodes: list[NodeReport], dra_nodes: set[str]) -> str:
    try:
        drivers = probes.nodes_with_dra_gpus(api)
    except Refused:
        raise Inconclusive(f"Slipway may not look for GPUs that DRA serves, which it cannot use. {_UPGRADE}") from None
    dra_nodes.update(drivers.keys() - {node.name for node in nodes if gpu_resource_of(node)})
    if dra_nodes:
        names = ", ".join(sorted({drivers[node] for node in dra_nodes}))
        raise Inconclusive(
            f"GPUs served by DRA ({names}) are not supported, and count as none: {_named(sorted(dra_nodes))}. "
            "Serve them with the vendor's device plugin instead."
        )
    return "No node offers its GPUs only through DRA."


def _propose(
    api: Api, cluster: Cluster, nodes: list[NodeReport], dra_nodes: set[str], proposals: list[Proposal]
) -> list[Finding]:
    if unassigned := [node for node in _in_no_pool(cluster, nodes) if node.name not in dra_nodes]:
        profile = profile_of(cluster.provider, cluster.profile)
        proposals.extend(propose(unassigned, profile, probes.daemon_requests(api), nodes))
    if not proposals and not cluster.pools.exists():
        raise Inconclusive("No node suggests a pool. Declare one by the shape of the nodes that it will have.")
    return []


def _dns(cluster: Cluster, namespace: Namespace, nodes: list[NodeReport]) -> str:
    if not any(node.unready_since is None and not node.cordoned for node in nodes):
        raise Inconclusive("Not tried: the cluster has no ready node. A preflight grows a pool, and tries it.")
    probes.reach_peer_by_name(helper_pods_in(cluster, namespace))
    return "One pod reached another by its name."


def _pool(pool: Pool, nodes: list[NodeReport]) -> list[Finding]:
    subject, rule, scaler = f"Pool {pool.name}", rule_of(pool), scaler_of(pool).check(pool)
    rivals = [other for other in map(rule_of, pool.cluster.pools.all()) if other.precedence < rule.precedence]
    own = [node for node in nodes if rule.matches(node) and not any(rival.matches(node) for rival in rivals)]
    warnings = [Finding(subject, Result.WARNING, warning) for warning in pool_warnings(pool, own)]
    return warnings or [Finding(subject, Result.OK, f"It has {len(own)} of at most {pool.max_nodes} nodes. {scaler}")]


def _policies(api: Api, cluster: Cluster, own: Namespace) -> list[Finding]:
    pools = list(cluster.pools.all())
    namespaces = [own, *policies.namespaces_in_use(api, cluster, own.installation)] if pools else []
    return [finding for pool in pools for finding in policies.try_pool(api, pool, namespaces)]


def _in_no_pool(cluster: Cluster, nodes: list[NodeReport]) -> list[NodeReport]:
    rules = [rule_of(pool) for pool in cluster.pools.all()]
    return [node for node in nodes if not any(rule.matches(node) for rule in rules)]


def _named(nodes: list[str]) -> str:
    return nodes[0] + (f" and {counted(len(nodes) - 1, 'other node')}" if nodes[1:] else "")
