"""The rows that attempts need besides their own. Each kind is read once for all that are reconciled together."""

from collections import defaultdict
from collections.abc import Sequence

from django.utils.functional import cached_property

from jobs.clusters.connections import team_namespaces
from jobs.clusters.pools import target_of
from jobs.kube.namespaces import Namespace
from jobs.models import Attempt, Node, Replica
from jobs.reconciler.orphans import unknown_attempts_of
from jobs.storage import secrets
from jobs.workloads import Target


class Batch:
    """Attempts on one cluster. `replicas` is for a single attempt whose rows are at hand, or are not stored."""

    def __init__(self, attempts: Sequence[Attempt], installation: str, replicas: Sequence[Replica] = ()) -> None:
        self._attempts, self._installation = attempts, installation
        self._targets: dict[tuple[int, bool], Target] = {}
        if replicas:
            self._replicas = {attempts[0].pk: list(replicas)}

    def replicas_of(self, attempt: Attempt) -> list[Replica]:
        return self._replicas[attempt.pk]

    def nodes_of(self, attempt: Attempt) -> dict[str, Node]:
        """By name: those of its pool that its replicas are on, or are planned for."""
        nodes = (self._nodes.get((attempt.pool_id, replica.node)) for replica in self.replicas_of(attempt))
        return {node.name: node for node in nodes if node}

    def namespace_of(self, attempt: Attempt) -> Namespace:
        return self._namespaces[attempt.job.team.slug]

    def target_of(self, attempt: Attempt, *, with_identity: bool) -> Target:
        if (key := (attempt.pool_id, with_identity)) not in self._targets:
            self._targets[key] = target_of(attempt.pool, with_identity=with_identity)
        return self._targets[key]

    @cached_property
    def teams_with_logins(self) -> set[int]:
        return secrets.teams_with_logins({attempt.job.team_id for attempt in self._attempts})

    @cached_property
    def unknown_attempts(self) -> dict[str, str]:
        return unknown_attempts_of([attempt.job for attempt in self._attempts])

    @cached_property
    def _replicas(self) -> dict[int, list[Replica]]:
        by_id, found = {attempt.pk: attempt for attempt in self._attempts}, defaultdict(list)
        for replica in Replica.objects.filter(attempt__in=by_id):
            replica.attempt = by_id[replica.attempt_id]
            found[replica.attempt_id].append(replica)
        return found

    @cached_property
    def _nodes(self) -> dict[tuple[int, str], Node]:
        names = {replica.node for replicas in self._replicas.values() for replica in replicas}
        nodes = Node.objects.filter(pool__in={attempt.pool_id for attempt in self._attempts}, name__in=names)
        return {(node.pool_id, node.name): node for node in nodes}

    @cached_property
    def _namespaces(self) -> dict[str, Namespace]:
        teams = {attempt.job.team.slug for attempt in self._attempts}
        return team_namespaces(self._attempts[0].pool.cluster, teams, self._installation)
