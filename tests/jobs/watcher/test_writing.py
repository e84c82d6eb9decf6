from datetime import timedelta

import pytest
from django.utils import timezone

from jobs.kube.watch import Changed, Listed
from jobs.models import Attempt, Cluster, Job, Node, Pool
from jobs.watcher import replicas
from jobs.watcher.inventory import Inventory
from jobs.watcher.lease import Lease, LeaseLost
from tests.jobs.kube.objects import at, ended, node, pod, requesting


@pytest.fixture
def lease(member):
    return Lease.take(Cluster.objects.get().pk)


def see(lease, *pods, deleted=False):
    return replicas.record(lease, [Changed(each, deleted) for each in pods])


def test_a_job_runs_only_when_every_replica_does(admitted, lease):
    job = admitted().job_id
    assert len(see(lease, pod(job=job), pod(None, "Pending", job=job, index=1))) == 1
    assert Job.objects.get().state == "starting"
    see(lease, pod(job=job, index=1))
    assert Job.objects.get().state == "running"


def test_gpus_come_back_when_the_pods_have_ended_and_not_while_a_sidecar_lives(admitted, lease):
    job = admitted().job_id
    see(lease, pod(ended(), "Succeeded", job=job), pod(ended(), "Running", job=job, index=1))
    assert Attempt.objects.filter(cause="completed", released_at=None).exists()
    see(lease, pod(ended(), "Succeeded", job=job, index=1))
    assert Attempt.objects.get().allocation.ended_at


@pytest.mark.parametrize("code", [0, 143])
def test_an_exit_that_the_kubelet_later_owns_up_to_is_an_eviction(admitted, lease, code):
    job = admitted(roles={"worker": {"gpus": 1}}).job_id
    shutdown = {
        "type": "DisruptionTarget",
        "status": "True",
        "reason": "TerminationByKubelet",
        "lastTransitionTime": at(6),
    }
    see(lease, pod(ended(code, 5), "Running", job=job))
    see(lease, pod(ended(code, 5), "Failed", job=job, conditions=[shutdown]))
    assert Attempt.objects.get().cause == "evicted"


@pytest.mark.parametrize(("suffix", "kept"), [("", "401 Unauthorized"), (": ErrImagePull: 503", "503")])
def test_why_a_pull_failed_outlasts_a_back_off_that_does_not_say(admitted, lease, suffix, kept):
    attempt = admitted(roles={"worker": {"gpus": 1}})
    back_off = f'Back-off pulling image "a:1"{suffix}'
    for reason, message in (("ErrImagePull", "401 Unauthorized"), ("ImagePullBackOff", back_off)):
        see(lease, pod({"waiting": {"reason": reason, "message": message}}, "Pending", job=attempt.job_id))
    replica = attempt.replicas.get()
    assert replica.reason == "ImagePullBackOff" and replica.message.endswith(kept)


def test_a_pod_that_a_new_list_lacks_has_gone(admitted, lease):
    job = admitted().job_id
    see(lease, pod(job=job), pod(job=job, index=1))
    assert replicas.compare(lease, [pod(job=job)]) == []
    assert Attempt.objects.values_list("cause", "culprit").get() == ("evicted", "worker-1")


def test_of_a_new_list_only_the_pods_that_have_changed_are_written(admitted, lease):
    job = admitted().job_id
    see(lease, pod(job=job), pod(None, "Pending", job=job, index=1))
    listed = [pod(job=job), pod(job=job, index=1)]
    assert replicas.compare(lease, listed) == [Changed(listed[1], deleted=False)]


def test_a_leader_whose_lease_has_passed_to_another_writes_nothing(admitted, lease):
    job = admitted().job_id
    assert Lease.take(lease.cluster_id) is None
    Cluster.objects.update(lease_expires_at=timezone.now() - timedelta(minutes=1))
    assert Lease.take(lease.cluster_id)
    with pytest.raises(LeaseLost):
        see(lease, pod(job=job))


def test_nodes_show_what_other_owners_leave_and_follow_their_pools_selector(lease):
    def stored():
        inventory.read_pools()
        inventory.store(lease)
        return list(Node.objects.order_by("name").values_list("name", "gpus", "cpu", "schedulable"))

    inventory = Inventory(lease.cluster_id)
    other = pod(owner="theirs", node="a", spec={"containers": [requesting(cpu="500m", gpu="3")]})
    inventory.update_nodes(
        Listed([node("a", {"rack": "1"}, taints=["nvidia.com/gpu"]), node("b", taints=["reserved"])])
    )
    inventory.update_pods(Listed([other]))
    assert stored() == [("a", 1, 7000, True), ("b", 4, 7500, False)]
    inventory.update_pods(Changed(other, deleted=True))
    Pool.objects.update(node_selector={"rack": "1"})
    assert stored() == [("a", 4, 7500, True)]
    inventory.update_nodes(Changed(node("a"), deleted=True))
    assert stored() == []
