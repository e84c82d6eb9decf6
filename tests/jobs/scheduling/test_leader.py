"""Schedulers as threads, each with a session of its own, on the real PostgreSQL and Redis."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from jobs.coordination import inbox, wakeups
from jobs.scheduling import passes
from jobs.scheduling.forecast import forecast
from jobs.scheduling.leader import Scheduler
from tests.e2e.waiting import wait_for
from tests.jobs.scheduling.rows import fresh, submit, unsaved
from tests.scheduler import ask_the_real_one

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture(autouse=True)
def no_stand_in(transactional_db, monkeypatch):
    connection.ensure_connection()
    monkeypatch.setattr(inbox, "ask", ask_the_real_one)
    yield
    wakeups.redis().flushdb()


@contextmanager
def scheduler(name="", **options):
    stop = threading.Event()
    thread = threading.Thread(target=Scheduler(**options).run, args=[stop], name=name)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def starts(job):
    wait_for(lambda: fresh(job).state == "starting")


def test_the_leader_answers_previews_and_another_takes_over_when_it_stops(vision, onprem):
    draft = unsaved(vision, vision.memberships.get().user)
    with ExitStack() as later:
        with scheduler():
            starts(submit(vision, 1, 1))
            later.enter_context(scheduler())
            with CaptureQueriesContext(connection) as queries:
                found = wait_for(lambda: forecast(draft), until=lambda found: found.code != "no_forecast")
        assert (found.code, found.place, found.pool, found.gpus) == ("reserved", 1, onprem, 4)
        assert not any("jobs_job" in query["sql"] for query in queries)
        starts(submit(vision, 1, 1))


def test_a_question_waits_behind_one_of_another_users_at_most(monkeypatch):
    def answer_next():
        question = wait_for(lambda: inbox.receive(1, wakeups_too=False, questions_too=True), every=0)
        inbox.answer(question, question.text)
        return question.text

    def await_line(length):
        wait_for(lambda: wakeups.redis().llen(inbox.QUESTIONS) >= length)

    monkeypatch.setattr(inbox, "_ANSWER_TIMEOUT_SECONDS", 60)
    inbox.listen(600)
    with ThreadPoolExecutor(6) as threads:
        asked = [threads.submit(inbox.ask, "ada's", "ada") for _ in range(5)]
        await_line(1)
        asked.append(threads.submit(inbox.ask, "bo's", "bo"))
        await_line(2)
        assert [answer_next() for _ in asked] == ["ada's", "bo's", *["ada's"] * 4]
    assert [each.result() for each in asked] == [*["ada's"] * 5, "bo's"]


def test_a_leader_that_is_paused_in_a_pass_blocks_no_other_and_stores_nothing(vision, onprem, monkeypatch):
    paused, resume, decide = threading.Event(), threading.Event(), passes.decide

    def pause_the_first(*args):
        if threading.current_thread().name == "first":
            paused.set()
            resume.wait()
        return decide(*args)

    monkeypatch.setattr(passes, "decide", pause_the_first)
    stale = submit(vision)
    with ExitStack() as stack:
        stack.enter_context(scheduler("first", silence_seconds=1))
        stack.callback(resume.set)
        wait_for(paused.is_set)
        urgent = submit(vision, priority="high")
        stack.enter_context(scheduler())
        starts(urgent)
    assert (stale.attempts.count(), urgent.attempts.count()) == (0, 1)


def test_without_a_scheduler_a_preview_gives_the_pool_and_the_price_but_no_start(vision, onprem):
    found = forecast(unsaved(vision, vision.memberships.get().user))
    assert (found.code, found.starts_now, found.place) == ("no_forecast", False, None)
    assert (found.pool, found.price_per_hour) == (onprem, 4)
