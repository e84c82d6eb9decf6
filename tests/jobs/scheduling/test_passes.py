import re
from datetime import timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from jobs import lifecycle
from jobs.coordination import wakeups
from jobs.models import Attempt, Cluster, Hold, Installation, Job, Node, Sweep, TeamAccess, Volume, VolumeClaim
from jobs.scheduling import passes
from jobs.scheduling.cache import Cache
from quotas.models import Allocation, Quota
from slipway.states import Cause
from tests.factories import make_allocation, make_node, make_pool
from tests.jobs.scheduling.rows import attempt_of, finish, fresh, submit, unsaved

CACHE = Cache()  # the end of each test rolls back its passes, which the cache has to notice


def run_pass(**options):
    return passes.run_pass(CACHE, **options)


def statements():
    with CaptureQueriesContext(connection) as queries:
        run_pass()
    return [query["sql"] for query in queries if "SAVEPOINT" not in query["sql"]]


def writes():
    return [sql for sql in statements() if sql.split()[0] != "SELECT" and not re.search("jobs_in(stall|putch)", sql)]


def admit_to_scale(job):
    run_pass()
    lifecycle.mark_dry_run(attempt_of(job))
    run_pass()


def wanted(pool):
    pool.refresh_from_db()
    return pool.wanted_nodes


@pytest.fixture
def meanwhile(monkeypatch):
    """Runs something between a pass's plan and its writes."""

    def arrange(act):
        decide = passes.decide

        def interrupted(*args):
            monkeypatch.setattr(passes, "decide", decide)
            act()
            return decide(*args)

        monkeypatch.setattr(passes, "decide", interrupted)

    return arrange


def test_a_job_that_fits_gets_an_attempt_with_replicas_notes_and_a_charge(vision, onprem, cloud):
    job = submit(vision, 2, 2)
    run_pass()
    attempt = attempt_of(job)
    assert (fresh(job).state, attempt.pool, attempt.allocation.count) == ("starting", onprem, 4)
    assert [(replica.name, replica.node, replica.cpu) for replica in attempt.replicas.all()] == [
        ("worker-0", "onprem-a100-0", 8000),
        ("worker-1", "onprem-a100-0", 8000),
    ]
    assert [(note["pool"], note["chosen"]) for note in attempt.placement_notes] == [
        ("onprem/a100", True),
        ("cloud/a100", False),
    ]
    assert Installation.get().scheduled_at


def test_gpus_are_freed_when_the_attempt_is_released_and_no_sooner(vision, onprem):
    first, second = submit(vision), submit(vision)
    run_pass()
    lifecycle.stop(attempt_of(first), Cause.COMPLETED, "Done.")
    run_pass()
    assert fresh(second).state == "queued"
    lifecycle.release(attempt_of(first))
    run_pass()
    assert fresh(second).state == "starting"


def test_a_pool_grows_binds_and_returns_to_zero(vision, cloud, monkeypatch):
    woken = []
    monkeypatch.setattr(wakeups, "scale", woken.append)
    job = submit(vision, 2, 4)
    admit_to_scale(job)
    assert (fresh(job).state, wanted(cloud), woken) == ("scaling", 2, [cloud.pk])

    make_node(cloud, "one", zone="a")
    run_pass()
    assert (fresh(job).state, wanted(cloud), woken) == ("scaling", 2, [cloud.pk])
    make_node(cloud, "two", zone="a")
    run_pass()
    assert (fresh(job).state, attempt_of(job).zone) == ("starting", "a")
    assert {replica.node for replica in attempt_of(job).replicas.all()} == {"one", "two"}

    finish(job)
    run_pass()
    assert (wanted(cloud), Node.objects.filter(empty_since=None).count()) == (2, 0)
    Node.objects.update(empty_since=timezone.now() - cloud.idle_time)
    run_pass()
    assert (wanted(cloud), Node.objects.filter(retiring=True).count(), len(woken)) == (0, 2, 2)


def test_a_withdrawn_attempt_takes_its_request_back_and_moves_to_the_next_pool(vision, cloud):
    dear = make_pool("dear", price=9)
    job = submit(vision)
    admit_to_scale(job)
    assert wanted(cloud) == 1
    cloud.backed_off_until = timezone.now() + timedelta(minutes=5)
    cloud.save()
    finish(job, Cause.NOT_DELIVERED)
    run_pass()
    assert (attempt_of(job).pool, wanted(cloud)) == (dear, 0)


def test_a_reclaim_stops_a_borrower_holds_its_capacity_and_starts_the_claimant(vision, speech):
    make_pool(nodes=3)
    borrowers = [submit(vision) for _ in range(3)]
    run_pass()
    for job in borrowers:
        lifecycle.mark_running(attempt_of(job))
    claimant = submit(speech)
    run_pass()
    assert [fresh(job).state for job in borrowers] == ["running", "running", "stopping"]
    assert (fresh(claimant).reason_code, fresh(claimant).start_is_promised) == ("preempting", True)
    assert "speech" not in fresh(borrowers[2]).reason_message
    assert writes() == []

    finish(borrowers[2])
    run_pass()
    assert (fresh(claimant).state, fresh(borrowers[2]).state) == ("starting", "queued")
    assert not Hold.objects.filter(job=claimant)


def test_nobody_is_preempted_for_a_job_that_was_cancelled_during_the_pass(vision, speech, meanwhile):
    make_pool(nodes=3)
    for _ in range(3):
        submit(vision)
    run_pass()
    claimant = submit(speech)
    meanwhile(lambda: lifecycle.cancel(claimant, claimant.owner))
    run_pass()
    assert not Attempt.objects.filter(cause="preempted")
    assert not Hold.objects.all()


def test_a_job_cancelled_during_the_pass_is_not_admitted(vision, onprem, meanwhile):
    job = submit(vision)
    meanwhile(lambda: lifecycle.cancel(job, job.owner))
    run_pass()
    assert (fresh(job).state, job.attempts.count()) == ("cancelled", 0)


def test_a_running_job_is_resized_into_capacity_that_no_other_job_can_take(vision):
    make_pool(nodes=3)
    older = submit(vision, 3, 4)
    Job.objects.filter(pk=older.pk).update(not_before=timezone.now() + timedelta(hours=1))
    job = submit(vision, 2, 4)
    run_pass()
    lifecycle.request_resize(job, 3, job.owner)
    run_pass()
    assert (fresh(job).state, fresh(job).gpus, job.hold.kind) == ("stopping", 12, "resize")
    Job.objects.filter(pk=older.pk).update(not_before=None)
    lifecycle.release(attempt_of(job))
    run_pass()
    finish(job)
    run_pass()
    assert (attempt_of(job).replicas.count(), fresh(older).state) == (3, "queued")


def test_a_resize_that_has_no_capacity_stops_nothing_and_says_so_once(vision, onprem):
    job, _ = submit(vision, 2, 1), submit(vision, 2, 1)
    run_pass()
    lifecycle.mark_running(attempt_of(job))
    lifecycle.request_resize(job, 3, job.owner)
    run_pass()
    assert fresh(job).state == "running"
    assert "It needs 3 a100 GPUs (3 x 1) and holds 2" in job.events.last().message
    assert writes() == []


def test_a_queued_job_is_resized_and_admitted_in_one_pass(vision, onprem):
    job = submit(vision, 2, 1)
    lifecycle.request_resize(job, 4, job.owner)
    run_pass()
    assert (fresh(job).workers, attempt_of(job).replicas.count()) == (4, 4)


def test_a_resize_that_changes_again_during_the_pass_is_left_to_the_next(vision, onprem, meanwhile):
    job = submit(vision, 2, 1)
    lifecycle.request_resize(job, 4, job.owner)
    meanwhile(lambda: lifecycle.request_resize(job, 3, job.owner))
    run_pass()
    assert fresh(job).state == "queued"
    run_pass()
    assert attempt_of(job).replicas.count() == 3


def test_a_resize_that_can_never_fit_is_dropped_and_the_job_starts_as_it_was(vision, onprem):
    job = submit(vision, 2, 1)
    lifecycle.request_resize(job, 13, job.owner)
    run_pass()
    assert (fresh(job).wanted_workers, attempt_of(job).replicas.count()) == (None, 2)
    assert "the limit of vision is 12 a100 GPUs" in job.events.get(code="resize_dropped").message


def test_a_raise_counts_until_its_end(vision):
    make_pool(nodes=4)
    job = submit(vision, 4, 4)
    Quota.objects.update(raised_limit=16, raised_until=timezone.now() - timedelta(seconds=1))
    run_pass()
    assert fresh(job).reason_code == "cannot_run"
    Quota.objects.update(raised_until=timezone.now() + timedelta(days=1))
    run_pass()
    assert fresh(job).state == "starting"


def test_a_spent_budget_holds_new_attempts_back(vision, onprem):
    Quota.objects.update(monthly_gpu_hours=0)
    job = submit(vision)
    run_pass()
    assert fresh(job).reason_code == "budget"
    assert "0 a100 GPU-hours" in fresh(job).reason_message


def test_the_team_that_used_less_last_week_goes_first(vision, speech, onprem):
    older, newer = submit(vision), submit(speech)
    make_allocation(vision, older.owner, timezone.now() - timedelta(days=2), timezone.now() - timedelta(days=1))
    run_pass()
    assert (fresh(older).state, fresh(newer).state) == ("queued", "starting")


def test_access_and_volume_claims_decide_the_cluster(vision, onprem, cloud):
    volume = Volume.objects.create(name="data")
    VolumeClaim.objects.create(volume=volume, cluster=cloud.cluster, team=vision, claim_name="data")
    mounting = submit(vision, volumes=[volume.pk])
    run_pass()
    TeamAccess.objects.create(cluster=onprem.cluster, team=vision, allowed=False)
    shut_out = submit(vision)
    run_pass()
    assert attempt_of(mounting).pool == attempt_of(shut_out).pool == cloud


def test_a_sweep_runs_no_more_jobs_at_once_than_it_allows(vision, onprem):
    sweep = Sweep.objects.create(team=vision, owner=vision.memberships.get().user, name="Rates", max_parallel=2)
    jobs = [submit(vision, 1, 1, sweep=sweep) for _ in range(3)]
    run_pass()
    assert [fresh(job).reason_code for job in jobs] == ["starting", "starting", "sweep_limit"]


def test_an_unreachable_cluster_gets_no_work(vision, onprem):
    Cluster.objects.update(seen_at=timezone.now() - timedelta(minutes=10))
    job = submit(vision)
    run_pass()
    assert (fresh(job).reason_code, fresh(job).place) == ("no_cluster", 1)


def test_an_idle_pass_makes_four_statements_however_many_jobs_wait(vision, onprem):
    for _ in range(3):
        submit(vision)
    run_pass()
    run_pass()
    assert len(statements()) == 4


def test_a_pass_in_which_nothing_has_changed_writes_nothing(vision, speech, onprem, cloud):
    for team in (vision, speech) * 5:
        submit(team, max_runtime="1h")
    run_pass()
    run_pass()
    assert Job.objects.filter(state="queued").exclude(estimated_start=None).count() == 6
    assert writes() == []


def test_the_statements_of_a_pass_do_not_grow_with_its_admissions(vision):
    make_pool(nodes=3)
    submit(vision, 1, 1)
    run_pass()
    submit(vision, 1, 1)
    one = len(statements())
    for _ in range(10):
        submit(vision, 1, 1)
    assert len(statements()) == one <= 13


def test_a_long_queue_is_explained_over_several_passes_and_then_only_its_front_is_rewritten(vision, onprem):
    owner = vision.memberships.get().user
    jobs = [unsaved(vision, owner) for _ in range(700)]
    lifecycle.enqueue(jobs)
    run_pass()
    run_pass()
    assert not Job.objects.filter(state="queued", place=None)
    before = dict(Job.objects.values_list("pk", "place"))
    reasons = dict(Job.objects.values_list("pk", "reason_message"))

    finish(jobs[0])
    run_pass()
    moved = [job for job in Job.objects.all() if (job.place, job.reason_message) != (before[job.pk], reasons[job.pk])]
    assert 100 <= len(moved) <= 110


def test_a_pass_may_leave_the_reasons_of_a_long_queue_to_a_later_one_but_no_admission(vision, onprem, monkeypatch):
    monkeypatch.setattr(passes, "LONG_QUEUE", 2)
    first, second = submit(vision), submit(vision)
    assert run_pass(explain_long_queue=False)
    third = submit(vision)
    assert not run_pass(explain_long_queue=False)
    assert [fresh(job).reason_code for job in (second, third)] == ["reserved", "submitted"]
    submit(vision)
    finish(first)
    assert not run_pass(explain_long_queue=False)
    assert fresh(second).state == "starting"
    assert run_pass()
    assert fresh(third).place == 1


def test_a_waiting_resize_reports_a_new_cause(vision, onprem):
    job, _ = submit(vision, 2, 1), submit(vision, 2, 1)
    run_pass()
    lifecycle.mark_running(attempt_of(job))
    lifecycle.request_resize(job, 3, job.owner)
    run_pass()
    Quota.objects.update(monthly_gpu_hours=0)
    run_pass()
    assert "none may start now" in job.events.last().message


HEAVY = {"worker": {"gpus": 1, "cpu": 31}}


def test_the_charge_is_in_the_ledger_and_counts_against_the_limit_in_later_passes(vision):
    make_pool(nodes=2)
    Quota.objects.update(guarantee=4, limit=4)
    heavy = submit(vision, roles=HEAVY)
    run_pass()
    other = submit(vision, 1, 1)
    run_pass()
    assert (attempt_of(heavy).allocation.count, attempt_of(heavy).replicas.get().charged_gpus) == (4, 4)
    assert "charged for 4 a100 GPUs, not 1" in heavy.events.last().message
    assert (fresh(other).reason_code, fresh(other).line) == ("team_limit", "a100")


def test_an_attempt_from_before_an_upgrade_keeps_its_charge(vision):
    make_pool(nodes=2)
    Quota.objects.update(guarantee=4, limit=4)
    heavy = submit(vision, roles=HEAVY)
    run_pass()
    Allocation.objects.update(count=1)
    attempt_of(heavy).replicas.update(charged_gpus=None)
    other = submit(vision, 1, 3)
    run_pass()
    assert (fresh(other).state, attempt_of(heavy).allocation.count) == ("starting", 1)


def test_a_team_without_quota_is_billed_for_the_node_that_it_fills_and_yields_it(vision, speech, onprem):
    vision.quotas.all().delete()
    heavy = submit(vision, roles={"worker": {"cpu": 31}})
    run_pass()
    assert (attempt_of(heavy).allocation.count, attempt_of(heavy).yields) == (4, "over_limit")
    submit(speech)
    run_pass()
    assert attempt_of(heavy).cause == "preempted"


@pytest.mark.parametrize("cancelled", [False, True])
def test_a_job_in_reserved_room_yields_unless_the_reserved_job_has_gone(vision, onprem, cancelled):
    blocker, large, small = submit(vision, 1, 1), submit(vision), submit(vision, 1, 1)
    run_pass()
    assert (attempt_of(small).yields, attempt_of(small).yields_to) == ("reserved", [large.pk])
    if cancelled:
        lifecycle.cancel(large, large.owner)
        submit(vision)
    finish(blocker)
    run_pass()
    attempt = attempt_of(small)
    assert (attempt.cause, attempt.yields) == (("", None) if cancelled else ("preempted", "reserved"))


def test_a_job_that_has_preempted_in_reserved_room_yields_there(vision, onprem):
    _, large, without_gpus = submit(vision, 1, 1), submit(vision), submit(vision, roles={"worker": {"cpu": 26}})
    run_pass()
    small = submit(vision, 1, 2)
    run_pass()
    finish(without_gpus)
    run_pass()
    assert (attempt_of(small).yields_to, fresh(large).reason_code) == ([large.pk], "reserved")


def test_a_job_in_reserved_room_keeps_no_nodes_after_a_fault(vision, onprem):
    blocker, large, small = submit(vision, 1, 1), submit(vision), submit(vision, 1, 1)
    run_pass()
    for job in (blocker, small):
        lifecycle.mark_running(attempt_of(job))
        lifecycle.stop(attempt_of(job), Cause.NODE_LOST, "Its node is gone.")
    assert dict(Hold.objects.values_list("job", "kind")) == {blocker.pk: "recovery", large.pk: "reservation"}


def test_a_teams_minimum_runtime_delays_a_reclaim(vision, speech, onprem):
    vision.quotas.update(guarantee=0)
    vision.minimum_runtime = timedelta(hours=1)
    vision.save()
    borrower = submit(vision)
    run_pass()
    lifecycle.mark_running(attempt_of(borrower))
    submit(speech)
    run_pass()
    assert fresh(borrower).state == "running"
    Attempt.objects.update(running_at=timezone.now() - timedelta(hours=1))
    run_pass()
    assert fresh(borrower).state == "stopping"


def test_a_job_that_was_preempted_as_idle_claims_nothing_until_it_has_started_again(vision, speech, onprem):
    speech.quotas.update(guarantee=0)
    idle, borrower = submit(vision), submit(speech)
    run_pass()
    lifecycle.preempt(attempt_of(idle), "Idle.", idle=True)
    finish(idle)
    Job.objects.filter(pk=idle.pk).update(not_before=timezone.now() + timedelta(hours=1))
    run_pass()
    Job.objects.update(not_before=None)
    run_pass()
    assert (fresh(idle).state, fresh(borrower).state) == ("queued", "starting")
    finish(borrower)
    run_pass()
    assert (fresh(idle).state, fresh(idle).was_idle) == ("starting", False)
