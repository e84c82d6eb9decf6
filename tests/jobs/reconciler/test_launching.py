"""What a launch asks of PostgreSQL and of its cluster. A loopback server stands in for the API server."""

import json
from collections import Counter
from datetime import timedelta
from threading import Event

import pytest
from django.utils import timezone

from jobs import lifecycle
from jobs.clusters.connections import connect, team_namespace
from jobs.kube.attempts import AttemptObjects
from jobs.kube.pods import GATED
from jobs.models import Attempt, Cluster, Refusal, Replica
from jobs.reconciler import claims
from jobs.reconciler.dispatch import reconcile, reconcile_all, reconcile_due
from slipway.states import Cause, Retry
from tests.jobs.kube.stand_in import Failure, api_server, mounted, serving

ONE = {"worker": {"cpu": "10m", "memory": "8Mi"}}


class StandIn:
    """Accepts everything but what `refuses` picks, and lists only `jobs`."""

    def __init__(self):
        self.calls, self.created, self.jobs, self.refuses = [], [], [], lambda call, body: False

    def __call__(self, request):
        resource, name = [*request.path.partition("/namespaces/")[2].split("/"), "", ""][1:3]
        body = json.loads(request.body or "{}")
        verb = ("try" if "dryRun" in request.query else "create") if "kind" in body else "patch" if body else "other"
        self.calls.append(call := f"{'list' if 'limit' in request.query else verb} {resource}")
        if self.refuses(call, body):
            return Failure(400, message="No.")
        if verb == "create":
            self.created.append(body)
        metadata = {"name": name, "uid": "1"} | body.get("metadata", {})
        return [body | {"metadata": metadata, "items": self.jobs if resource == "jobs" else []}]

    def take_calls(self):
        calls, self.calls = self.calls, []
        return calls


@pytest.fixture
def cluster(member, tmp_path):
    with serving(api_server(stand_in := StandIn())) as (port, _):
        kubeconfig = mounted(tmp_path, {"server": f"http://127.0.0.1:{port}"})
        Cluster.objects.update(kubeconfig_file=kubeconfig, seen_at=timezone.now() + timedelta(hours=1))
        row = Cluster.objects.get()
        team_namespace(row, "vision").prepare(connect(row), again=True)
        stand_in.pk, stand_in.calls, stand_in.created = row.pk, [], []
        yield stand_in


def reconcile_once(cluster, monkeypatch):
    """However slow the machine is, no attempt comes due a second time."""
    release = claims.release
    monkeypatch.setattr(claims, "release", lambda delays: release(dict.fromkeys(delays, 3600)))
    reconcile_due(cluster.pk)


def test_a_single_replica_takes_two_calls(cluster, admitted):
    reconcile(admitted(roles=ONE).pk)
    assert cluster.calls == ["create jobs", "patch jobs"]


def test_a_single_replicas_files_belong_to_its_job_and_are_there_before_it_is_resumed(cluster, admitted):
    reconcile(admitted(roles=ONE, files={"a.py": "pass"}).pk)
    assert cluster.calls == ["create jobs", "create configmaps", "patch jobs"]
    job, files = (created["metadata"] for created in cluster.created)
    assert files["ownerReferences"] == [{"apiVersion": "batch/v1", "kind": "Job", "name": job["name"], "uid": "1"}]


def test_a_gangs_job_is_created_only_after_its_dry_run_and_nothing_else_is_sent_twice(cluster, admitted):
    reconcile(admitted(files={"a.py": "pass"}).pk)
    assert cluster.calls[-2:] == ["create jobs", "patch jobs"]
    assert sorted(cluster.calls[:-2]) == [
        *("create configmaps", "create services", "list resourcequotas"),
        *("try configmaps", "try jobs", "try pods"),
    ]


@pytest.mark.parametrize("refused", ["create services", "try jobs", "try pods"])
def test_a_gang_that_is_refused_gets_no_job_and_is_tried_again_by_dry_runs(cluster, admitted, refused):
    cluster.refuses = lambda call, body: call == refused or "generateName" in body.get("metadata", {})
    reconcile(admitted().pk)
    assert "Job" not in [created["kind"] for created in cluster.created]
    assert Attempt.objects.values_list("cause", "launched_at").get() == (Cause.REFUSED, None)
    assert Refusal.objects.get().retry == Retry.DRY_RUN


@pytest.mark.parametrize("jobs", [1, claims.BATCH_SIZE])
def test_a_batch_takes_as_many_queries_as_one_launch(cluster, admitted, jobs, monkeypatch, django_assert_num_queries):
    for _ in range(jobs):
        admitted(roles=ONE)
    monkeypatch.setattr("jobs.reconciler.launching._WAIT_FOR_SLOWEST", None)
    with django_assert_num_queries(16):
        reconcile_once(cluster, monkeypatch)
    assert Counter(cluster.calls) == {"create jobs": jobs, "patch jobs": jobs}
    assert Attempt.objects.filter(launched_at__isnull=False, checked_at__isnull=False, busy_until=None).count() == jobs


def test_one_that_is_refused_does_not_hold_up_its_batch(cluster, admitted, monkeypatch):
    first, refused, last = (admitted(roles=ONE) for _ in range(3))
    cluster.refuses = lambda call, body: refused.job_id in body.get("metadata", {}).get("name", "")
    reconcile_once(cluster, monkeypatch)
    assert set(Attempt.objects.exclude(launched_at=None)) == {first, last}
    assert list(Attempt.objects.filter(cause=Cause.REFUSED)) == [refused]


def test_one_that_is_slow_does_not_hold_up_its_batch(cluster, admitted, monkeypatch):
    slow, _ = (admitted(roles=ONE) for _ in range(2))
    create, other_is_resumed, waits = AttemptObjects.create, Event(), []

    def create_slowly(objects, manifests):
        if objects.job_id == slow.job_id:
            waits.append(other_is_resumed.wait(60))
        return create(objects, manifests)

    monkeypatch.setattr(AttemptObjects, "create", create_slowly)
    monkeypatch.setattr(AttemptObjects, "resume", lambda objects, jobs: other_is_resumed.set())
    reconcile_once(cluster, monkeypatch)
    assert waits == [True] and not Attempt.objects.filter(launched_at=None)


def test_one_that_is_cancelled_during_its_batch_is_never_resumed(cluster, admitted, member, monkeypatch):
    cancelled, other = (admitted(roles=ONE) for _ in range(2))
    monkeypatch.setattr("jobs.event_files.polling.expect", lambda _: lifecycle.cancel(cancelled.job, member))
    reconcile_once(cluster, monkeypatch)
    assert (cluster.calls.count("create jobs"), cluster.calls.count("patch jobs")) == (2, 1)
    assert list(Attempt.objects.exclude(launched_at=None)) == [other]


def test_only_starting_attempts_are_claimed_together_and_what_is_due_longest_goes_first(cluster, admitted):
    attempts = [admitted(roles=ONE) for _ in range(6)]
    ids = [attempt.pk for attempt in attempts]
    lifecycle.mark_launched(*attempts[::2], attempts[5])
    Attempt.objects.filter(pk__in=ids[4:]).update(state="running")
    turns = [sorted(claims.claim(cluster.pk)) for _ in range(5)]
    assert turns == [[ids[0], ids[2]], [ids[1], ids[3]], [ids[4]], [ids[5]], []]


def test_a_batch_of_checks_that_takes_too_long_gives_the_rest_back_ahead_of_newer_work(cluster, admitted, monkeypatch):
    lifecycle.mark_launched(*(admitted(roles=ONE) for _ in range(3)))
    monkeypatch.setattr("jobs.reconciler.dispatch._LONGEST_BATCH_SECONDS", 0)
    claimed = claims.claim(cluster.pk)
    admitted(roles=ONE)
    claims.release(reconcile_all(claimed, "test"))
    (checked,) = Attempt.objects.exclude(checked_at=None)
    assert set(claims.claim(cluster.pk)) == set(claimed) - {checked.pk}


def test_slow_checks_take_turns(cluster, admitted, monkeypatch):
    lifecycle.mark_launched(*(attempts := [admitted(roles=ONE) for _ in range(3)]))
    monkeypatch.setattr("jobs.reconciler.dispatch._LONGEST_BATCH_SECONDS", 0)
    for _ in attempts:
        reconcile_all([attempt.pk for attempt in attempts], "test")
    assert not Attempt.objects.filter(checked_at=None)


def test_one_that_has_code_to_send_is_claimed_alone(cluster, admitted):
    lifecycle.mark_launched(*(attempts := [admitted(roles=ONE) for _ in range(3)]))
    (job := attempts[1].job).spec["code"] = "uploaded"
    job.save(update_fields=["spec"])
    assert [sorted(claims.claim(cluster.pk)) for _ in range(2)] == [[attempts[0].pk, attempts[2].pk], [attempts[1].pk]]


def test_a_wake_up_during_a_claim_stands(cluster, admitted):
    attempt = admitted(roles=ONE)
    claims.claim(cluster.pk)
    lifecycle.stop(attempt, Cause.CANCELLED, "Cancelled.")
    assert claims.claim(cluster.pk) == []
    claims.release({attempt.pk: 3600})
    assert claims.claim(cluster.pk) == [attempt.pk]


def test_a_large_gang_is_pinned_in_turns_and_each_pod_once(cluster, admitted):
    attempt = admitted(roles={"worker": ONE["worker"] | {"replicas": 200}})
    lifecycle.mark_launched(attempt)
    Replica.objects.update(state="pending", reason=GATED, pod_name="pod")
    Replica.objects.bulk_update([Replica(pk=r.pk, pod_name=r.name) for r in Replica.objects.all()], ["pod_name"])
    turns = [(reconcile(attempt.pk) == 0, Counter(cluster.take_calls())) for _ in range(3)]
    assert turns == [(True, {"patch pods": 128}), (False, {"patch pods": 72}), (False, {})]


def test_no_events_are_listed_for_a_pod_that_its_kubelet_has_not_seen(cluster, admitted):
    attempt = admitted(roles=ONE)
    Attempt.objects.update(launched_at=timezone.now() - timedelta(seconds=5))
    for reason, calls in [("", []), ("ContainerCreating", ["list events"])]:
        Replica.objects.update(state="pending", reason=reason, bound_at=timezone.now())
        reconcile(attempt.pk)
        assert cluster.take_calls() == calls


def test_a_pod_that_its_kubelet_never_sees_is_stopped_with_that_reason(cluster, admitted):
    lifecycle.mark_launched(attempt := admitted(roles=ONE))
    Replica.objects.update(state="pending", bound_at=timezone.now())
    Cluster.objects.update(start_deadline=timedelta(0))
    reconcile(attempt.pk)
    node = Replica.objects.get().node
    assert Attempt.objects.get().message.endswith(f"worker-0: Its node, {node}, has not reported on it.")


def test_a_stop_deletes_the_jobs_once_and_lists_no_pods_while_the_watcher_sees_some_alive(cluster, admitted):
    attempt = admitted()
    lifecycle.mark_launched(attempt)
    Replica.objects.update(state="running", alive=True, pod_uid="1")
    lifecycle.stop(attempt, Cause.CANCELLED, "Cancelled.")
    cluster.jobs = [{"metadata": {}}]
    reconcile(attempt.pk)
    assert cluster.take_calls() == ["list jobs", "other jobs"]
    cluster.jobs = [{"metadata": {"deletionTimestamp": "now"}}]
    reconcile(attempt.pk)
    assert cluster.take_calls() == ["list jobs"] and not Attempt.objects.get().released_at
    Replica.objects.update(state="stopped", alive=False)
    reconcile(attempt.pk)
    assert cluster.take_calls() == ["list jobs", "list pods"] and Attempt.objects.get().released_at
