import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import httpx
import pytest
from django.db import connection
from django.utils import timezone

from jobs import lifecycle
from jobs.models import Job
from portal.accounts import tokens
from portal.accounts.models import Token
from slipway.states import Cause
from tests.e2e.waiting import wait_for
from tests.jobs.api.conftest import errors
from tests.jobs.api.rows import finish, queued, running, say, spec, start


def events_of(response):
    fields = {}
    for line in response.iter_lines():
        if line:
            fields.update([line.partition(": ")[::2]])
        elif "event" in fields:
            yield fields["id"], fields.pop("event"), json.loads(fields["data"])


def story(events):
    return [data["pieces"][0]["text"] if name == "log" else f"{name} {data['state']}" for _, name, data in events]


@pytest.mark.parametrize("accept", ["text/plain", "text/html", "application/json", "*/*", "nonsense"])
def test_a_log_is_plain_text_as_printed_whatever_is_accepted(api, user, accept):
    say(job := running(user), printed := "<script>\x1b[1mé\r50%\n")
    response = api.get(f"jobs/{job.pk}/logs/", headers={"Accept": accept})
    assert (response.text, response["Content-Type"]) == (printed, "text/plain; charset=utf-8")
    assert response["X-Content-Type-Options"] == "nosniff"


def test_a_log_is_chosen_by_replica_and_attempt(api, user):
    job = queued(user, 2)
    route = f"jobs/{job.pk}/logs/"
    assert api.get(route).text == ""
    say(start(job), "old\n")
    start(finish(job, Cause.PREEMPTED))
    say(job, "one\n", "worker-1")
    say(job, "zero\n")
    assert api.get(route).text == "[worker-1] one\n[worker-0] zero\n"
    assert api.get(f"{route}?replica=worker-0&attempt=1").text == "old\n"
    old, zero = ({"attempt": n, "replica": "worker-0", "line": line} for n, line in [(1, "old"), (2, "zero")])
    assert api.get(f"{route}search/?text=O&replica=worker-0").json()["matches"] == [old, zero]
    assert api.get(f"{route}search/?text=ZER&attempt=1").json()["matches"] == []
    assert "attempt" in errors(api.get(f"{route}search/?text=o&attempt=3"), 404)
    assert "worker-0, worker-1" in errors(api.get(f"{route}?replica=ps-0"), 404)["replica"]
    assert "attempt" in errors(api.get(f"{route}?attempt=3"), 404)
    Job.objects.update(logs_removed_at=timezone.now())
    assert "removed" in errors(api.get(route), 404)[""]


def test_metrics_keep_nan(api, user):
    say(job := running(user), "epoch=1 loss=0.5\nepoch=2 loss=nan\n")
    [series] = api.get(f"jobs/{job.pk}/metrics/").json()["results"]
    assert series == {"name": "loss", "points": [[1, 0.5], [2, "NaN"]], "last": "NaN"}


def test_a_job_without_curves_is_told_how_to_get_some(api, user):
    say(job := running(user), "hello\n")
    assert "TensorBoard" in api.get(f"jobs/{job.pk}/metrics/").json()["notes"][0]
    say(job, "loss=1\n")
    assert api.get(f"jobs/{job.pk}/metrics/").json()["notes"] == []


def test_a_download_ends_with_a_moving_bar_but_with_no_other_unfinished_line(api, user):
    say(job := running(user), "one\n", unfinished="loss=0.1\n\r 7%\n")
    assert api.get(f"jobs/{job.pk}/logs/").text == "one\n\r 7%"


def test_a_stream_sends_unfinished_lines_only_to_those_who_ask(http, user):
    say(job := running(user), "", unfinished="\r\x1b[1m7%\n")
    route = f"jobs/{job.pk}/stream/"
    with http.stream("GET", f"{route}?unfinished=true") as asked, http.stream("GET", route) as released:
        bars = (data["lines"] for _, name, data in events_of(asked) if name == "unfinished")
        assert next(bars) == [{"replica": "worker-0", "text": "7%"}]
        say(job, "", unfinished="\r8%\n")
        assert next(bars) == [{"replica": "worker-0", "text": "8%"}]
        say(job, "\r100%\n")
        assert next(bars) == []
        finish(job)
        assert {name for _, name, _ in events_of(released)} == {"state", "log", "end"}


def test_a_long_log_is_streamed_whole(http, user):
    job, chunks = running(user), [f"{number} {'x' * 99}\n" * 5000 for number in range(8)]
    for chunk in chunks:
        say(job, chunk)
    response = http.get(f"jobs/{job.pk}/logs/")
    assert response.headers["Transfer-Encoding"] == "chunked"
    assert response.text == "".join(chunks)


def test_following_waits_for_the_start_crosses_a_requeue_and_ends_with_the_job(http, user):
    job = queued(user)
    with http.stream("GET", f"jobs/{job.pk}/logs/?follow=true") as response:
        lines = response.iter_lines()
        say(start(job), "first\n")
        assert next(lines) == "first"
        say(start(finish(job, Cause.PREEMPTED)), "second\n")
        assert http.get(f"jobs/{job.pk}/logs/?follow=true&attempt=1").text == "first\n"
        finish(job)
        assert list(lines) == ["second"]


def test_a_stream_resumes_after_any_event_with_nothing_lost_or_doubled(http, user):
    say(job := running(user), "one\n\nevent: end\r\n")
    say(start(finish(job, Cause.PREEMPTED)), "two\n")
    route = f"jobs/{finish(job).pk}/stream/"
    events = list(events_of(http.get(route, headers={"Accept": "text/event-stream"})))
    assert story(events) == [
        *("state queued", "state starting", "state running", "one\n\nevent: end\r\n", "state stopping"),
        *("state queued", "state starting", "state running", "two\n", "state stopping"),
        *("state succeeded", "end succeeded"),
    ]
    for place, (position, _, _) in enumerate(events[:-1], 1):
        assert story(events_of(http.get(route, headers={"Last-Event-ID": position}))) == story(events[place:])
    assert "Last-Event-ID" in errors(http.get(route, headers={"Last-Event-ID": "x"}), 400)


def test_the_stream_of_a_job_that_never_started_ends(http, user):
    job = queued(user)
    with http.stream("GET", f"jobs/{job.pk}/stream/") as response:
        lifecycle.cancel(job, user)
        assert story(events_of(response)) == ["state queued", "state cancelled", "end cancelled"]


@pytest.mark.parametrize("route", ["stream/", "logs/?follow=true"])
def test_losing_the_token_ends_an_open_stream(http, user, route):
    job = running(user)
    with http.stream("GET", f"jobs/{job.pk}/{route}") as response, ThreadPoolExecutor(1) as thread:
        Token.objects.update(revoked_at=timezone.now())
        reading = thread.submit(response.read)
        wait_for(lambda: say(job, "more\n") or reading.done())
        if route == "stream/":
            assert b"event: end" not in reading.result()
        else:
            assert isinstance(reading.exception(), httpx.RemoteProtocolError)


def test_a_request_is_served_though_every_pooled_connection_has_died(http, user):
    callers = [{"Authorization": f"Bearer {tokens.issue(user, name)}"} for name in "abcdefghij"]  # one's take turns
    others = "FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()"
    with ThreadPoolExecutor(10) as threads, connection.cursor() as cursor:

        def pooled():
            list(threads.map(lambda headers: http.get("jobs/", headers=headers), callers * 3))
            return cursor.execute(f"SELECT count(*) {others}").fetchone()[0]

        wait_for(pooled, until=lambda count: count >= 6)
        cursor.execute(f"SELECT pg_terminate_backend(pid, 5000) {others}")
    assert http.get("jobs/").status_code == 200


def test_thirty_open_streams_leave_connections_for_a_submission(http, user):
    say(job := running(user), "hello\n")
    with ExitStack() as stack:
        responses = [stack.enter_context(http.stream("GET", f"jobs/{job.pk}/logs/?follow=1")) for _ in range(30)]
        readers = [response.iter_lines() for response in responses]
        assert {next(lines) for lines in readers} == {"hello"}
        assert http.post("jobs/", json=spec()).status_code == 201
