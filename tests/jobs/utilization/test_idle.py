from datetime import timedelta

import pytest

from jobs import lifecycle, notifications
from jobs.lifecycle import failures
from jobs.models import Cluster, IdleFlag, Notice
from jobs.scheduling.cache import Cache
from quotas.models import Team
from tests.jobs.utilization.rounds import BUSY, IDLE, UNKNOWN, figures
from tests.jobs.web.stand_in import start, submit

MINUTE = timedelta(minutes=1)
TO_FLAG, TO_ACT = 4, 2  # rounds


@pytest.fixture
def job(member, rounds, settings):
    settings.SLIPWAY_IDLE_AFTER, settings.SLIPWAY_IDLE_GRACE = 3 * MINUTE, 2 * MINUTE
    return start(submit(member, workers=2, gpus=2))


def status(job):
    job.refresh_from_db()
    return job.state, job.reason_code


def rule(action):
    Team.objects.update(idle_action=action)


def test_by_default_an_idle_job_is_only_flagged_and_the_flag_clears_when_it_works(job, rounds):
    rounds(TO_FLAG - 1, IDLE)
    assert status(job) == ("running", "running")
    rounds(10, IDLE)
    assert (status(job), job.reason_message) == (("running", "gpus_idle"), "Its GPUs have been idle for at least 3m.")
    assert not Notice.objects.exists()
    rounds(1, BUSY)
    assert (status(job), job.reason_message) == (("running", "running"), "Running in onprem/a100.")
    assert list(job.events.values_list("code", flat=True))[-3:] == ["running", "gpus_idle", "gpus_not_idle"]
    assert (job.events.last().message, IdleFlag.objects.exists()) == ("Its GPUs are working again.", False)


def test_an_owner_who_is_only_warned_gets_one_mail_for_an_attempt(job, rounds):
    rule("warn")
    for _ in range(2):
        rounds(TO_FLAG + TO_ACT, IDLE)
        assert status(job) == ("running", "gpus_idle")
        rounds(1, BUSY)
    assert Notice.objects.count() == 1


def test_a_job_is_stopped_only_after_the_warning_and_the_grace_period(job, rounds, mailoutbox):
    rule("stop")
    rounds(TO_FLAG + TO_ACT - 1, IDLE)
    notifications.send_due()
    assert status(job) == ("running", "gpus_idle")
    assert "Unless they work again within 2m, it is stopped." in mailoutbox[0].body
    rounds(1, IDLE)
    lifecycle.end(job.attempts.get())
    assert status(job) == ("failed", "idle")
    assert job.reason_message == "It was stopped after a warning, since its GPUs had been idle for 5m."
    assert failures.of_job(job).diagnosis.title == "It left its GPUs idle"


@pytest.mark.parametrize("other", [figures(0.5, 1), UNKNOWN], ids=["one busy GPU", "unknown"])
def test_a_job_is_idle_only_if_all_of_its_gpus_are_known_to_be(job, rounds, other):
    rule("stop")
    rounds(TO_FLAG + TO_ACT + 1, lambda replica: other if replica.index else IDLE)
    assert status(job) == ("running", "running")


def test_replicas_without_gpus_neither_make_a_job_idle_nor_keep_it_busy(member, rounds):
    Team.objects.update(idle_after=MINUTE)
    mixed = start(submit(member, roles={"worker": {"gpus": 1}, "ps": {"gpus": 0}}))
    without = start(submit(member, gpus=0))
    rounds(2, lambda replica: IDLE if replica.gpus else figures(None, None))
    assert [status(mixed)[1], status(without)[1]] == ["gpus_idle", "running"]


@pytest.mark.parametrize("gap", ["work", "unknown", "portal down", "cluster down"])
def test_after_any_gap_the_count_and_the_warning_start_again(job, rounds, gap):
    rule("stop")
    rounds(TO_FLAG + TO_ACT - 1, IDLE)
    if gap == "portal down":
        rounds.now += 3 * MINUTE
    else:
        if gap == "cluster down":
            Cluster.objects.update(seen_at=None)
        rounds(1, {"work": BUSY, "unknown": UNKNOWN}.get(gap, IDLE))
        Cluster.objects.update(seen_at=rounds.now + timedelta(days=1))
    rounds(1, IDLE)
    assert status(job) == ("running", "running")
    rounds(TO_FLAG + TO_ACT - 2, IDLE)
    assert (status(job), Notice.objects.count()) == (("running", "gpus_idle"), 2)
    rounds(1, IDLE)
    assert status(job) == ("stopping", "idle")


def test_when_the_source_is_taken_away_nothing_is_stopped_and_the_flag_goes(job, rounds):
    rule("stop")
    rounds(TO_FLAG + TO_ACT - 1, IDLE)
    Cluster.objects.update(sample_by_exec=False)
    rounds(6)
    assert status(job) == ("running", "running")


def test_a_stricter_rule_begins_with_a_warning_and_a_milder_one_applies_at_once(job, rounds):
    rounds(TO_FLAG + TO_ACT + 1, IDLE)
    rule("stop")
    rounds(TO_ACT, IDLE)
    assert (status(job), Notice.objects.count()) == (("running", "gpus_idle"), 1)
    rule("flag")
    rounds(TO_ACT, IDLE)
    assert (status(job), IdleFlag.objects.get().due_at) == (("running", "gpus_idle"), None)


def test_the_planner_may_take_a_job_only_after_the_grace_period_and_while_the_readings_are_fresh(
    job, member, rounds, settings
):
    def yields(later=timedelta(0)):
        (attempt,) = Cache.fresh(rounds.now + later).snapshot().attempts
        return attempt.idle

    settings.SLIPWAY_IDLE_ACTION = "preempt"
    submit(member)
    rounds(TO_FLAG + TO_ACT - 1, IDLE)
    assert not yields()
    rounds(1, IDLE)
    assert yields() and not yields(later=4 * MINUTE)
    assert status(job) == ("running", "gpus_idle")
    rounds(1, BUSY)
    assert not yields()
