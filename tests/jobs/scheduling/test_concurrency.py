import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import connection, transaction
from django.db.models import Sum
from django.utils import timezone

from jobs import lifecycle
from jobs.models import Attempt, InputChange, Job, Node, Replica
from jobs.scheduling.cache import Cache
from jobs.scheduling.passes import run_pass
from quotas.models import Allocation
from tests.factories import make_node, make_pool
from tests.jobs.scheduling.rows import finish, fresh, submit

pytestmark = pytest.mark.django_db(transaction=True)


def together(*acts):
    """Each on a connection of its own."""
    gate = threading.Barrier(len(acts))

    def run(act):
        try:
            gate.wait()
            return act()
        finally:
            connection.close()

    with ThreadPoolExecutor(len(acts)) as threads:
        return list(threads.map(run, acts))


def test_concurrent_passes_admit_each_job_once_and_pass_no_limit(vision):
    make_pool(nodes=10)
    for _ in range(40):
        submit(vision, 1, 1)
    together(*[run_pass] * 6)
    assert (Attempt.objects.count(), Allocation.objects.aggregate(gpus=Sum("count"))["gpus"]) == (12, 12)


def test_passes_beside_workers_and_cancels_overfill_nothing_and_finish_every_job(vision, speech):
    make_pool(nodes=4)
    jobs = [submit(team, 1, gpus) for gpus in (1, 2, 4, 1, 3) * 2 for team in (vision, speech)]

    def schedule():
        cache = Cache()
        while Job.objects.unfinished().exists():
            run_pass(cache)
            live = Replica.objects.filter(attempt__released_at=None).order_by()
            assert not live.values("node").annotate(used=Sum("gpus")).filter(used__gt=4)
            assert not live.values("attempt__job__team").annotate(used=Sum("gpus")).filter(used__gt=12)

    def work():
        for _ in range(5000):
            if attempt := Attempt.objects.filter(ended_at=None).first():
                finish(attempt.job)
            elif not Job.objects.unfinished().exists():
                return

    def cancel():
        for job in jobs[::-3]:
            lifecycle.cancel(job, job.owner)

    together(schedule, schedule, work, cancel)
    assert not Allocation.objects.filter(ended_at=None)
    assert {fresh(job).state for job in jobs} <= {"succeeded", "cancelled"}


@pytest.mark.parametrize("model", [InputChange, Replica], ids=["after the changes", "after the jobs"])
def test_an_attempt_that_ends_between_the_reads_is_not_counted_twice(vision, onprem, model):
    first, second = submit(vision), submit(vision)
    run_pass()

    def end_the_attempt_after_the_query(execute, sql, params, many, context):
        result = execute(sql, params, many, context)
        if f"FROM {model._meta.db_table}" in sql and not ended:
            ended.extend(together(lambda: finish(first, "preempted")))
        return result

    ended = []
    with connection.execute_wrapper(end_the_attempt_after_the_query):
        run_pass()
    assert ended
    run_pass()
    assert sorted(fresh(job).state for job in (first, second)) == ["queued", "starting"]


def test_a_pass_does_not_wait_for_a_node_that_a_watcher_has_locked(vision, cloud):
    make_node(cloud, "idle", empty_since=timezone.now() - cloud.idle_time)
    with transaction.atomic():
        Node.objects.select_for_update().get()
        together(run_pass)
    cloud.refresh_from_db()
    assert (Node.objects.get().retiring, cloud.wanted_nodes) == (False, 1)
    run_pass()
    cloud.refresh_from_db()
    assert (Node.objects.get().retiring, cloud.wanted_nodes) == (True, 0)
