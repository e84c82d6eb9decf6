"""Against a stand-in API server, from which one of the team's objects has been deleted."""

import json
from datetime import timedelta

import pytest
from django.utils import timezone

from jobs import lifecycle, workloads
from jobs.clusters.connections import connect, team_namespace
from jobs.models import Attempt, Cluster, Installation
from jobs.reconciler import launching, pending, repair
from jobs.reconciler.context import ReconcileContext
from jobs.reconciler.dispatch import reconcile
from slipway.states import Cause
from tests.jobs.kube.stand_in import Failure, api_server, mounted, serving


class StandIn:
    def __init__(self):
        self.deleted, self.jobs, self.events, self.webhook_is_down = set(), [], [], False

    def __call__(self, request):
        resource = [*request.path.partition("/namespaces/")[2].split("/"), ""][1]
        if "limit" in request.query:
            return [{"metadata": {}, "items": {"jobs": self.jobs, "events": self.events}.get(resource, [])}]
        if resource not in ("", "rolebindings") and "rolebindings" in self.deleted:
            return Failure(403)
        if resource == "pods" and (self.webhook_is_down or "serviceaccounts" in self.deleted):
            return Failure(500 if self.webhook_is_down else 403)
        if "generateName" in str(request.body):  # the Job that asks whether its controller could make the pod
            return Failure(403)
        self.deleted.discard(resource)
        if "propagationPolicy" in request.query:
            self.jobs = []
        body = json.loads(request.body or "{}")
        return [body | {"metadata": {"uid": "1"} | body.get("metadata", {})}]


@pytest.fixture
def stand_in(member, tmp_path):
    """Slipway has just prepared the team's namespace in it."""
    with serving(api_server(answers := StandIn())) as (port, _):
        Cluster.objects.update(kubeconfig_file=mounted(tmp_path, {"server": f"http://127.0.0.1:{port}"}))
        cluster = Cluster.objects.get()
        team_namespace(cluster, "vision").prepare(connect(cluster), again=True)
        yield answers


def with_a_failed_create(stand_in, attempt):
    lifecycle.mark_launched(attempt)
    stand_in.jobs = workloads.render(ReconcileContext(attempt, Installation.get().label).launch)[-1:]
    stand_in.jobs[0].pop("kind")
    stand_in.jobs[0]["spec"]["suspend"] = False
    stand_in.events = [{"metadata": {"creationTimestamp": timezone.now().isoformat()}, "message": "No pod."}]
    return ReconcileContext(attempt, Installation.get().label)


def test_an_attempt_can_be_stopped_though_the_role_binding_was_deleted(stand_in, admitted):
    attempt = admitted()
    lifecycle.mark_launched(attempt)
    stand_in.jobs, stand_in.deleted = [{"metadata": {"name": "a"}}], {"rolebindings"}
    lifecycle.stop(attempt, Cause.CANCELLED, "Cancelled.")
    for _ in range(3):
        reconcile(attempt.pk)
    assert (stand_in.jobs, Attempt.objects.get().job.state) == ([], "cancelled")


def test_a_deleted_service_account_is_put_back_for_the_dry_run(stand_in, admitted):
    attempt, stand_in.deleted = admitted(), {"serviceaccounts"}
    Attempt.objects.update(starting_at=timezone.now() - timedelta(seconds=5))
    launching.dry_run(ReconcileContext(Attempt.objects.get(), Installation.get().label))
    attempt.refresh_from_db()
    assert attempt.dry_run_at and not stand_in.deleted


def test_a_deleted_service_account_is_put_back_for_the_job_controller(stand_in, admitted):
    context = with_a_failed_create(stand_in, admitted())
    stand_in.deleted = {"serviceaccounts"}
    assert pending.inspect(context) is None
    assert not stand_in.deleted


def test_a_webhook_that_is_down_is_not_called_a_cluster_that_does_not_answer(stand_in, admitted):
    attempt = with_a_failed_create(stand_in, admitted()).attempt
    stand_in.webhook_is_down = True
    Attempt.objects.update(launched_at=timezone.now() - timedelta(seconds=5))
    reconcile(attempt.pk)
    assert Attempt.objects.get().job.reason_message == "onprem/a100 did not make the job's pods: No pod."


@pytest.mark.parametrize(
    ("replicas", "framework", "is_back"), [(1, "none", False), (2, "none", True), (1, "ray", True)]
)
def test_a_deleted_service_is_put_back_where_one_is_needed(stand_in, admitted, replicas, framework, is_back):
    roles = {"worker": {"replicas": replicas, "cpu": "10m", "memory": "8Mi"}}
    lifecycle.mark_launched(admitted(framework=framework, roles=roles, command="true"))
    stand_in.deleted = {"services"}
    repair.restore_deleted(Cluster.objects.get())
    assert stand_in.deleted == (set() if is_back else {"services"})
