"""The cases that need no answer from a cluster. The others are tested on real ones, in e2e/ and faults/."""

import json
from datetime import timedelta
from unittest.mock import Mock

import pytest
from django.utils import timezone

from jobs import lifecycle
from jobs.clusters import operations
from jobs.clusters.connections import team_namespace
from jobs.kube.namespaces import Namespace
from jobs.kube.pods import HELD
from jobs.logs.cursor import GAP
from jobs.models import Attempt, Cluster, Job, LogChunk, Pool, Refusal
from jobs.reconciler import launching, pending, starting
from jobs.reconciler.context import ReconcileContext
from jobs.reconciler.dispatch import reconcile, reconcile_due
from jobs.reconciler.node_loss import abandon_lost_nodes
from jobs.reconciler.rendering import manifests
from jobs.reconciler.stopping import reconcile_stopping
from jobs.scheduling.passes import run_pass
from jobs.storage import secrets
from quotas.models import Team
from slipway.states import Cause


def launched(attempt, ago=timedelta(0)):
    lifecycle.mark_launched(attempt)
    lifecycle.mark_running(attempt)
    Attempt.objects.update(running_at=timezone.now() - ago)
    return attempt


def test_an_unreachable_cluster_is_unknown_so_quota_stays_held(admitted, member):
    attempt = launched(admitted())
    Cluster.objects.update(seen_at=timezone.now() - timedelta(minutes=10))
    lifecycle.cancel(attempt.job, member)
    reconcile_due(attempt.pool.cluster_id)
    assert Attempt.objects.filter(state="stopping", released_at=None, allocation__ended_at=None).exists()

    operations.write_off(attempt.pool.cluster)
    reconcile_due(attempt.pool.cluster_id)
    job = Job.objects.get()
    assert job.state == "cancelled" and "may still be running" in job.reason_message
    assert Attempt.objects.get().allocation.ended_at


def test_an_attempt_that_was_never_launched_moves_on_from_an_unreachable_cluster(admitted):
    attempt = admitted()
    Cluster.objects.update(seen_at=None)
    reconcile_due(attempt.pool.cluster_id)
    job = Job.objects.get()
    assert (job.state, job.reason_code, job.disruptions) == ("queued", Cause.NOT_DELIVERED, 0)


def test_a_pool_that_misses_its_deadline_is_backed_off(admitted):
    Pool.objects.update(scaler="cluster_api", max_nodes=2, scale_deadline=timedelta(0))
    attempt = admitted(roles={"worker": {"replicas": 2, "gpus": 4}})
    reconcile(attempt.pk)
    assert Attempt.objects.get().cause == Cause.NOT_DELIVERED
    assert Pool.objects.get().backed_off_until > timezone.now()


@pytest.mark.parametrize("deadline", [timedelta(0), timedelta(hours=1)])
def test_a_scalers_error_stays_out_of_what_members_read(admitted, deadline):
    Pool.objects.update(scaler="cluster_api", max_nodes=2, scale_deadline=deadline, scaler_error="10.0.0.1 refuses")
    attempt = admitted(roles={"worker": {"replicas": 2, "gpus": 4}})
    lifecycle.mark_dry_run(attempt)
    reconcile(attempt.pk)
    said = attempt.job.events.last()
    assert said.code in ("scaler_error", "not_delivered") and "10.0.0.1" not in said.message


def test_a_pod_that_another_controller_holds_past_the_deadline_is_no_fault_of_the_job(admitted):
    attempt = admitted()
    attempt.replicas.update(state="pending", reason=HELD, message="It waits behind example.com/held.")
    Cluster.objects.update(start_deadline=timedelta(0))
    reconcile(attempt.pk)
    assert Attempt.objects.get().cause == Cause.UNSCHEDULABLE


@pytest.mark.parametrize("flaw", [{"ready": False}, {"schedulable": False}])
def test_a_planned_node_that_is_out_of_use_is_given_a_moment_to_settle(admitted, flaw):
    """A mock stands in for the cluster."""
    attempt = admitted()
    lifecycle.mark_launched(attempt)
    attempt.launched_at = attempt.checked_at = attempt.starting_at
    attempt.pool.nodes.update(**flaw)
    for seconds, state in [(1, "starting"), (6, "stopping")]:
        context = ReconcileContext(attempt, "test", attempt.starting_at + timedelta(seconds=seconds))
        context.objects = Mock()
        starting.reconcile_starting(context)
        assert Attempt.objects.get().state == state
    assert "went out of use" in Attempt.objects.get().message


def test_a_secret_that_is_replaced_between_a_launch_that_died_and_its_retry_is_masked_in_both(
    admitted, member, monkeypatch
):
    """A mock stands in for the cluster."""
    secrets.store(Team.objects.get(), member, "TOKEN", "the old value")
    admitted(secrets=["TOKEN"], roles={"worker": {"gpus": 1}})

    monkeypatch.setattr(Namespace, "prepare", Mock())

    def launch(**answers):
        context = ReconcileContext(Attempt.objects.get(), "test")
        context.objects = Mock(**answers)
        launching.launch(context)

    with pytest.raises(SystemExit):
        launch(**{"create.side_effect": SystemExit})
    secrets.store(Team.objects.get(), member, "TOKEN", "the new value")
    launch()
    assert Attempt.objects.get().launched_at
    assert json.loads(Attempt.objects.get().masks) == ["the new value", "the old value"]


def test_a_secret_that_is_put_back_with_a_newer_value_is_masked_in_both(admitted, member):
    """A mock stands in for the cluster."""
    team = Team.objects.get()
    secrets.store(team, member, "TOKEN", "the old value")
    attempt = admitted(secrets=["TOKEN"])
    lifecycle.add_masks(attempt, ["the old value"])
    lifecycle.mark_launched(attempt)
    attempt.replicas.update(state="pending", reason="ContainerCreating")
    secrets.store(team, member, "TOKEN", "the new value")
    context = ReconcileContext(attempt, "test")
    context.objects = Mock(events=lambda about: [{"type": "Warning", "reason": "FailedMount"}])
    pending.inspect(context)
    assert "Secret" in [manifest["kind"] for manifest in context.objects.create.call_args.args[0]]
    assert json.loads(Attempt.objects.get().masks) == ["the new value", "the old value"]


def test_the_time_limit_is_not_called_on_an_attempt_that_cannot_be_seen(admitted):
    attempt = launched(admitted(max_runtime="1h"), ago=timedelta(hours=2))
    Cluster.objects.update(seen_at=None)
    reconcile(attempt.pk)
    assert Job.objects.get().state == "running"


def test_a_log_that_was_not_read_to_its_end_says_so(admitted):
    attempt = launched(admitted())
    attempt.replicas.filter(index=1).update(log_open=True)
    lifecycle.stop(attempt, Cause.COMPLETED, "Done.")
    lifecycle.end(attempt)
    assert list(LogChunk.objects.values_list("replica__index", "text")) == [(1, GAP)]


def test_after_a_plan_that_did_not_fit_pods_may_take_any_node_of_the_pool_but_a_spot_one(admitted):
    def pod_of(attempt):
        namespace = team_namespace(attempt.pool.cluster, "vision")
        return manifests(attempt, attempt.replicas.all(), namespace)[-1]["spec"]["template"]["spec"]

    Cluster.objects.update(provider="gke")
    first = admitted()
    assert "kubernetes.io/hostname" in pod_of(first)["nodeSelector"]
    lifecycle.stop(first, Cause.UNSCHEDULABLE, "Too many pods.")
    lifecycle.end(first)
    Refusal.objects.update(retry_at=timezone.now())
    run_pass()
    pod = pod_of(Attempt.objects.get(number=2))
    assert "nodeSelector" not in pod
    assert "'cloud.google.com/gke-spot', 'operator': 'NotIn'" in str(pod["affinity"]["nodeAffinity"])


def test_a_log_on_a_lost_node_is_not_waited_for_and_its_peers_is(admitted):
    attempt = launched(admitted())
    attempt.replicas.update(state="running", alive=True, log_open=True)
    attempt.replicas.filter(index=1).update(node="removed")
    context = ReconcileContext(attempt, "installation")
    context.objects = Mock(**{"api.find.return_value": None})  # stands in for a cluster that no longer has the node
    assert abandon_lost_nodes(context)
    assert list(attempt.replicas.filter(log_open=True).values_list("index", flat=True)) == [0]
    assert list(LogChunk.objects.values_list("replica__index", "text")) == [(1, GAP)]


@pytest.mark.parametrize(("exit_code", "told"), [(None, 1), (1, 0)], ids=["prints on", "was spared for its log"])
def test_a_pod_that_outstays_its_stop_is_named_once_unless_its_log_held_it(admitted, exit_code, told):
    attempt = launched(admitted())
    lifecycle.stop(attempt, Cause.COMPLETED, "Done.")
    Attempt.objects.update(stopping_at=timezone.now() - timedelta(hours=1))
    attempt.replicas.update(exit_code=exit_code, printed_at=timezone.now())
    pod = {"metadata": {"name": "worker-0"}, "spec": {"nodeName": "gpu-1"}, "status": {"phase": "Running"}}
    context = ReconcileContext(Attempt.objects.get(), "installation")
    context.objects = Mock(jobs=list, pods=lambda: [pod])  # stands in for a cluster whose pod stays
    reconcile_stopping(context)
    reconcile_stopping(context)
    assert attempt.job.events.filter(message__contains="worker-0 on gpu-1 does not go away").count() == told
