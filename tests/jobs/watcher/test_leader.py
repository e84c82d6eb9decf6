"""A whole leader, against a stand-in for the API server."""

import threading

import pytest

from jobs.coordination import wakeups
from jobs.models import Cluster
from jobs.watcher.leader import Leader
from jobs.watcher.lease import Lease
from tests.e2e.waiting import wait_for
from tests.jobs.kube.stand_in import SILENCE, Failure, api_server, mounted, serving

pytestmark = pytest.mark.django_db(transaction=True)


def test_garbage_is_collected_once_and_at_once_when_a_cluster_returns(member, tmp_path, monkeypatch):
    def answer(request):
        if not is_up.is_set():
            return Failure(503)
        if request.path == "/version":
            return [{"gitVersion": "v1.34.0"}]
        return [SILENCE] if "watch" in request.query else [{"metadata": {"resourceVersion": "1"}, "items": []}]

    is_up, collected = threading.Event(), []
    monkeypatch.setattr(wakeups, "sweep", collected.append)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with serving(api_server(answer)) as (port, _):
        Cluster.objects.update(seen_at=None, kubeconfig_file=mounted(tmp_path, {"server": f"http://127.0.0.1:{port}"}))
        cluster = Cluster.objects.get()
        (leader := Leader(cluster, "installation", Lease.take(cluster.pk))).start()
        try:
            wait_for(lambda: "503" in Cluster.objects.get().error)
            assert collected == []
            is_up.set()
            first_seen = wait_for(lambda: Cluster.objects.get().seen_at)
            wait_for(lambda: Cluster.objects.get().seen_at > first_seen)
        finally:
            leader.resign()
            leader.join()
    assert collected == [cluster.pk]


def test_a_kubeconfig_that_cannot_be_used_becomes_the_clusters_error(member, tmp_path):
    Cluster.objects.update(kubeconfig_file=str(tmp_path / "missing"))
    cluster = Cluster.objects.get()
    (leader := Leader(cluster, "installation", Lease.take(cluster.pk))).start()
    try:
        wait_for(lambda: "The kubeconfig cannot be used" in Cluster.objects.get().error)
    finally:
        leader.resign()
        leader.join()
