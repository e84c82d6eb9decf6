"""From a cluster's rows to what jobs.kube needs: a client, and a team's namespace."""

from collections.abc import Collection

from django.conf import settings

from jobs.clusters.pools import rule_of, target_anywhere, target_of
from jobs.clusters.profiles import profile_of
from jobs.kube.client import Api
from jobs.kube.helper_pods import HelperPods
from jobs.kube.namespaces import Namespace
from jobs.models import Cluster, Installation, TeamAccess

_clients: dict[int, tuple[tuple[str, str], Api]] = {}


def connect(cluster: Cluster) -> Api:
    """The cluster's own client, kept for as long as its credential stays the same."""
    known = _clients.get(cluster.pk)
    if not known or known[0] != cluster.credential:
        known = _clients[cluster.pk] = cluster.credential, Api(*cluster.credential)
    return known[1]


def namespace_name(team: str) -> str:
    return f"{settings.SLIPWAY_NAMESPACE_PREFIX}-{team}"


def team_namespace(cluster: Cluster, team: str, installation: str = "") -> Namespace:
    return team_namespaces(cluster, [team], installation or Installation.get().label)[team]


def team_namespaces(cluster: Cluster, teams: Collection[str], installation: str) -> dict[str, Namespace]:
    accesses = TeamAccess.objects.filter(cluster=cluster, team__slug__in=teams)
    identities = dict(accesses.values_list("team__slug", "identity"))
    privileged = any(rule_of(pool).profile.needs_privileged for pool in cluster.pools.all())
    return {
        team: Namespace(
            cluster_id=cluster.pk,
            name=namespace_name(team),
            team=team,
            installation=installation,
            identity=identities.get(team) or {},
            privileged=privileged,
            helper_image=settings.SLIPWAY_HELPER_IMAGE,
        )
        for team in teams
    }


def helper_pods_in(cluster: Cluster, namespace: Namespace, like_pool: int | None = None) -> HelperPods:
    """They run as the user of the pool with that id, if it is in this cluster."""
    has_identity = bool(namespace.identity)
    pools = sorted(cluster.pools.all(), key=lambda pool: pool.pk != like_pool)
    return HelperPods(
        connect(cluster),
        namespace,
        target_anywhere(profile_of(cluster.provider, cluster.profile), with_identity=has_identity),
        [target_of(pool, with_identity=has_identity) for pool in pools],
    )
