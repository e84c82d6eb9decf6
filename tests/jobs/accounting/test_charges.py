"""What is billed, and what only holds quota."""

from datetime import timedelta

import pytest

from jobs import lifecycle
from jobs.goodput import report
from jobs.models import Node, Pool
from jobs.scheduling.forecast import forecast
from jobs.watcher import replicas
from quotas import budgets, ledger, usage
from quotas.models import Charge, Team
from slipway.states import Cause
from tests.factories import GIB, make_pool
from tests.jobs.accounting.stand_in import DAY
from tests.jobs.kube.objects import RUNNING, at, ended, pod
from tests.jobs.scheduling.rows import unsaved


def billed_seconds(job):
    return round(job.gpu_hours * 3600, 3)


def test_each_replica_is_billed_from_its_binding_to_its_end_and_quota_is_held_for_longer(cluster, member):
    Pool.objects.update(price=3)
    job = cluster.admit(member, replicas=2, gpus=2)
    cluster.wait(hours=1)
    cluster.show(*cluster.pods(job))
    cluster.wait(hours=2)
    cluster.show(cluster.pods(job, exit_code=0)[1])
    cluster.wait(hours=3)
    cluster.finish(job)
    assert (job.held_gpu_hours, job.gpu_hours, job.cost) == (24, 14, 42)
    assert report.of_job(job).gpu_hours == 14
    assert usage.report([job.team], DAY, DAY) == [usage.Row(gpu_hours=14, cost=42)]


def test_nodes_that_never_came_are_not_billed(cluster, member):
    Node.objects.all().delete()
    Pool.objects.update(scaler="cluster_api", price=3)
    Team.objects.update(monthly_budget=1)
    job = cluster.admit(member, gpus=4)
    cluster.wait(minutes=15)
    assert (job.state, ledger.quota_statuses([job.team], cluster.now)[0].in_use) == ("scaling", 4)
    lifecycle.stop(attempt := job.attempts.get(), Cause.NOT_DELIVERED, "No node came.")
    lifecycle.end(attempt)
    assert (job.held_gpu_hours, job.gpu_hours, job.cost) == (1, 0, 0)
    assert (usage.report([job.team], DAY, DAY), budgets.exhausted(cluster.now)) == ([], {})


@pytest.mark.parametrize("skew", [0, -600, 600])
@pytest.mark.parametrize("is_start_seen", [True, False])
def test_a_job_that_ends_while_the_portal_is_down_is_billed_until_its_pod_ended(cluster, member, skew, is_start_seen):
    cluster.skew = timedelta(seconds=skew)
    job = cluster.admit(member, gpus=1)
    cluster.wait(seconds=1)
    started = cluster.pods(job)
    if is_start_seen:
        cluster.show(*started)
    cluster.wait(seconds=8, watched=False)
    done = cluster.pods(job, exit_code=0)
    cluster.wait(seconds=44, watched=False)
    cluster.show(*done)
    assert (billed_seconds(job), round(job.held_gpu_hours * 3600)) == (8, 53)
    assert job.attempts.get().allocation.started_at <= Charge.objects.get().started_at
    assert Charge.objects.get().ended_at <= cluster.now


def test_a_pod_that_vanished_unseen_is_billed_until_its_cluster_was_last_seen(cluster, member):
    job = cluster.run(member, gpus=1)
    cluster.wait(seconds=30)
    cluster.wait(hours=5, watched=False)
    replicas.compare(cluster.lease, [])
    assert billed_seconds(job) == 30


def test_an_attempt_that_is_given_up_on_a_silent_cluster_is_billed_until_that_was_last_seen(cluster, member):
    job = cluster.run(member, gpus=1)
    cluster.wait(seconds=30)
    cluster.wait(hours=5, watched=False)
    lifecycle.abandon(job.attempts.get(), Cause.WRITTEN_OFF, "Written off.")
    lifecycle.end(job.attempts.get())
    assert billed_seconds(job) == 30


def test_a_pod_that_is_seen_again_is_billed_once(cluster, member):
    job = cluster.run(member, replicas=2, gpus=1)
    cluster.wait(seconds=10)
    first, _ = cluster.pods(job, exit_code=0)
    for _ in range(2):
        cluster.show(first, cluster.pods(job)[1])
        cluster.wait(seconds=10)
    assert billed_seconds(job) == 10 + 30


def test_a_replica_is_billed_for_the_gpus_that_its_cpu_strands(cluster, member):
    job = cluster.run(member, gpus=1, cpu=31)
    cluster.wait(hours=1)
    assert (job.gpu_hours, report.of_job(job).gpu_hours) == (4, 4)


@pytest.mark.parametrize(("node_price", "cost"), [(2, 3), (None, 0)])
def test_in_a_pool_without_gpus_a_replica_pays_for_its_larger_share_of_a_node(cluster, member, node_price, cost):
    make_pool(name="cpu", gpu_type=None, node_gpus=0, node_cpu=8000, node_memory=32 * GIB, node_price=node_price)
    Team.objects.update(monthly_budget=3)
    cluster.wait(seconds=0)
    job = cluster.run(member, gpus=0, cpu=2, memory="16Gi")
    cluster.wait(hours=3)
    assert (job.attempts.get().pool.name, job.gpu_hours, job.cost, report.of_job(job)) == ("cpu", 0, cost, None)
    assert sum(row.cost for row in usage.report([job.team], DAY, DAY, ["gpu_type"])) == cost
    assert ledger.quota_statuses([job.team], cluster.now)[0].in_use == 0
    assert bool(budgets.exhausted(cluster.now)) == bool(cost)


def test_the_preview_has_the_price_of_a_pool_without_gpus(member):
    make_pool(name="cpu", gpu_type=None, node_gpus=0, node_cpu=8000, node_price=2)
    job = unsaved(member.memberships.get().team, member, roles={"worker": {"replicas": 3, "gpus": 0, "cpu": 2}})
    assert forecast(job).price_per_hour == 1.5


BOUND_AT_2 = [{"type": "PodScheduled", "status": "True", "lastTransitionTime": at(2)}]


def containers(*states):
    return [{"name": f"other-{number}", "state": state} for number, state in enumerate(states)]


@pytest.mark.parametrize(
    ("seen", "second"),
    [
        (pod(ended(0, 5), "Succeeded"), 5),
        (pod(ended(0, 5), "Succeeded", initContainerStatuses=containers(ended(0, 9))), 9),  # a sidecar
        (pod(ended(0, 5), initContainerStatuses=containers(RUNNING)), None),
        (pod({"waiting": {}}, "Failed", initContainerStatuses=containers(ended(1, 4))), 4),
        (pod({"waiting": {}}, "Failed", initContainerStatuses=containers(ended(0, 4))), None),
        (pod({"terminated": {"exitCode": 137, "finishedAt": None}}, "Failed"), None),
        (pod(ended(0, 5), "Succeeded", conditions=BOUND_AT_2, startTime=at(0)), 7),  # its node's clock is behind
    ],
)
def test_a_pod_ended_when_its_last_container_did(seen, second):
    assert (seen.ended_at and seen.ended_at.second) == second
