"""What one reconciliation of an attempt works with."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta

from django.utils import timezone
from django.utils.functional import cached_property

from jobs import lifecycle, workloads
from jobs.clusters.connections import connect, namespace_name
from jobs.kube.attempts import AttemptObjects
from jobs.kube.namespaces import Namespace
from jobs.lifecycle.verdicts import Verdict
from jobs.models import Attempt, Cluster, Node, Replica
from jobs.reconciler import rendering
from jobs.reconciler.batch import Batch

# Reconciling returns the seconds until the attempt is next due. A change in its pods or state makes it due at once.
Seconds = float


@dataclass(eq=False)
class ReconcileContext:
    attempt: Attempt
    installation: str
    now: datetime = field(default_factory=timezone.now)
    shared: Batch | None = None  # if it is reconciled together with others

    @cached_property
    def batch(self) -> Batch:
        return self.shared or Batch([self.attempt], self.installation)

    @property
    def cluster(self) -> Cluster:
        return self.attempt.pool.cluster

    @property
    def waited(self) -> timedelta:
        """For nodes while it scales, and for pods while it starts. The portal's own absence does not count."""
        return self.now - (self.attempt.starting_at or self.attempt.created_at) - self.attempt.unattended

    @cached_property
    def replicas(self) -> list[Replica]:
        return self.batch.replicas_of(self.attempt)

    @cached_property
    def nodes(self) -> dict[str, Node]:
        return self.batch.nodes_of(self.attempt)

    @cached_property
    def objects(self) -> AttemptObjects:
        job = self.attempt.job
        return AttemptObjects(
            connect(self.cluster), namespace_name(job.team.slug), self.installation, job.pk, self.attempt.number
        )

    @cached_property
    def namespace(self) -> Namespace:
        return self.batch.namespace_of(self.attempt)

    @cached_property
    def launch(self) -> workloads.Launch:
        """Raises SpecError if a secret or volume has been taken away."""
        return rendering.describe(self.attempt, self.namespace, self.batch)

    @cached_property
    def outline(self) -> workloads.Launch:
        return rendering.outline(self.attempt, self.namespace, self.batch)

    @cached_property
    def manifests(self) -> list[workloads.Manifest]:
        """The dry run and the launch share them, so they must not be changed."""
        return workloads.render(self.launch)

    def stop(self, verdict: Verdict) -> Seconds:
        lifecycle.stop(self.attempt, verdict.cause, verdict.message, verdict.culprit, verdict.avoid)
        return 0
