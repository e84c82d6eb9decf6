import json
import pickle
import select
import socket
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, HTTPServer
from socketserver import BaseRequestHandler, ThreadingTCPServer
from threading import Thread
from types import SimpleNamespace
from urllib.parse import urlsplit

import httpx
import pytest

from jobs.api import serializers, sweeps
from jobs.api.jobs import JobInPipelineSerializer, JobWithMetricSerializer
from jobs.models import Job
from slipway import Client, Refused, Unreachable, responses, transport
from slipway.states import Cause
from tests.jobs.api.rows import finish, queued, running, say, spec, start
from tests.slipway.cli.conftest import slipway


class Relay(BaseRequestHandler):
    """Passes bytes on, and hangs up in the middle of the first answer that holds the next of `cuts`."""

    def handle(self):
        cuts = self.server.cuts
        with socket.create_connection(self.server.portal) as portal, suppress(OSError):
            while data := (source := select.select([self.request, portal], [], [])[0][0]).recv(2**16):
                if source is portal and cuts and cuts[0] in data:
                    return self.request.sendall(data.partition(cuts.pop(0))[0])
                (self.request if source is portal else portal).sendall(data)


@pytest.fixture
def relay(portal, signed_in):
    with ThreadingTCPServer(("127.0.0.1", 0), Relay) as server:
        server.portal, server.cuts, server.daemon_threads = ("127.0.0.1", urlsplit(portal).port), [], True
        server.url = f"http://127.0.0.1:{server.server_address[1]}"
        Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.fixture
def client(relay):
    with Client(relay.url) as client:
        yield client


def test_a_submission_whose_answer_is_lost_makes_one_job(client, relay):
    relay.cuts += [b"HTTP/1.1 201", b'"state"']
    assert client.submit(spec())["id"] == Job.objects.get().pk
    assert relay.cuts == []


def test_when_patience_ends_the_error_gives_the_key_to_go_on_with(client, relay):
    relay.cuts.append(b"HTTP/1.1 201")
    with Client(relay.url, patience=0) as hasty, pytest.raises(Unreachable) as failure:
        hasty.submit(spec())
    assert client.submit(spec(), idempotency_key=str(failure.value).split()[-1])["id"] == Job.objects.get().pk


def test_following_survives_lost_connections_and_a_requeue_with_nothing_doubled(client, relay, signed_in):
    relay.cuts += [b"Running in", b"two", b"three", b"event: end"]
    say(job := running(signed_in), "one\n")
    steps = {
        "one\n": lambda: say(job, "two\n"),
        "two\n": lambda: say(start(finish(job, Cause.PREEMPTED)), "three\n"),
        "three\n": lambda: finish(job),
    }
    lines, events = [], []
    for update in client.follow(job.pk):
        if update["kind"] == "log":
            lines.append((update["attempt"], update["text"]))
            steps.pop(update["text"])()
        else:
            events.append(update["number"])
    assert lines == [(1, "one\n"), (1, "two\n"), (2, "three\n")]
    assert events == list(job.events.values_list("number", flat=True))
    assert relay.cuts == []


def test_following_keeps_unicode_line_separators_as_text_and_passes_over_keep_alives():
    text = "a\u2028b\u2029c\x85d\x0ce\rf\n"
    data = json.dumps({"attempt": 1, "pieces": [{"replica": "worker-0", "text": text}]}, ensure_ascii=False)
    stream = f"id: 1\nevent: log\ndata: {data}\n\n:\n\nid: 2\nevent: end\ndata: {{}}\n\n"

    class StandInPortal(BaseHTTPRequestHandler):
        def do_GET(self):
            self.wfile.write(f"HTTP/1.0 200 OK\r\nContent-Type: text/event-stream\r\n\r\n{stream}".encode())

    with HTTPServer(("127.0.0.1", 0), StandInPortal) as server:
        Thread(target=server.handle_request).start()
        with Client(f"127.0.0.1:{server.server_port}", "token") as client:
            assert [update["text"] for update in client.follow("job")] == [text]


def test_a_log_that_breaks_off_is_an_error_and_not_a_short_log(client, relay, signed_in):
    say(job := running(signed_in), "one\ntwo\n")
    relay.cuts.append(b"two")
    with pytest.raises(Unreachable, match="broke off"):
        client.logs(job.pk)


def test_a_refusal_carries_its_status_and_paths(client):
    with pytest.raises(Refused) as refusal:
        client.submit(spec(gpus=-1))
    assert (refusal.value.status, refusal.value.problems[0].path) == (400, "roles.worker.gpus")
    copy = pickle.loads(pickle.dumps(refusal.value))
    assert (str(copy), copy.status, copy.problems) == (str(refusal.value), 400, refusal.value.problems)


def test_a_list_goes_through_every_page(client, signed_in):
    client.submit_sweep({"job": spec(), "grid": {"A": list(range(120))}})
    newest = queued(signed_in)
    ids = [job["id"] for job in client.jobs(owner="me")]
    assert (ids[0], len(set(ids)), len(ids)) == (newest.pk, 121, 121)


@pytest.mark.parametrize(
    ("typed", "serializer"),
    [
        (responses.Attempt, serializers.AttemptSerializer),
        (responses.Replica, serializers.ReplicaSerializer),
        (responses.Failure, serializers.FailureSerializer),
        (responses.Event, serializers.EventSerializer),
        (responses.Sweep, sweeps.SweepSerializer),
        (responses.SweepEntry, sweeps.EntrySerializer),
    ],
)
def test_the_clients_types_have_the_apis_fields(typed, serializer):
    assert set(typed.__annotations__) == set(serializer().fields)


def test_the_clients_job_has_the_fields_of_a_shown_and_of_a_listed_one():
    assert set(responses.Job.__annotations__) == {*JobInPipelineSerializer().fields, *JobWithMetricSerializer().fields}


def test_a_busy_portal_is_waited_for_beyond_patience_and_the_command_says_so(monkeypatch):
    """The network and the clock are stand-ins."""
    now, keys = [0.0], []

    def answer(_, request):
        keys.append(request.headers.get("Idempotency-Key"))
        if len(keys) % 4:
            return httpx.Response(
                429, headers={"Retry-After": "60"}, json={"errors": [{"path": "", "message": "Busy."}]}
            )
        return httpx.Response(200, json={"id": "a", "results": [], "next": None})

    clock = SimpleNamespace(monotonic=lambda: now[0], sleep=lambda seconds: now.append(now.pop() + seconds))
    monkeypatch.setattr(transport, "time", clock)
    monkeypatch.setattr(httpx.HTTPTransport, "handle_request", answer)
    monkeypatch.setenv("SLIPWAY_URL", "http://127.0.0.1:1")
    monkeypatch.setenv("SLIPWAY_TOKEN", "a")
    with Client() as client:
        assert client.submit(spec())["id"] == "a"
    assert now[0] >= 180 and len(set(keys)) == 1
    assert slipway("list", "--json").stderr == "Waiting for a turn. Busy.\n"
    with Client(patience=5) as hasty, pytest.raises(Refused, match="Busy"):
        hasty.me()
