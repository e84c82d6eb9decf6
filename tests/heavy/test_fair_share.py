"""The order of things, with stand-ins for Django and the subprocesses. test_subprocesses.py has the real ones."""

import asyncio
import json
import threading
from types import SimpleNamespace

import pytest

from jobs.coordination import database
from portal.heavy import application, bodies, queue
from portal.heavy.application import FairShare
from portal.heavy.queue import MAX_OF_USER, HeavyQueue
from portal.heavy.senders import Credentials
from tests.jobs.api.rows import spec

HEAVY = bytes(bodies.MAX_LIGHT_BYTES + 1)


class HeldSubprocesses:
    def __init__(self):
        self.free, self.go, self.paths = asyncio.Semaphore(1), threading.Event(), []

    def answer(self, scope, body):
        self.paths.append(scope["path"])
        assert self.go.wait(60)
        body.seek(0)
        return {"type": "http.response.start", "status": 200, "headers": []}


class HeldDjango:
    def __init__(self):
        self.paths, self.go = [], asyncio.Event()

    async def __call__(self, scope, receive, send):
        self.paths.append(scope["path"])
        if scope["path"] == "/waits":
            await asyncio.to_thread(database.release_connection)
        await self.go.wait()
        await send({"type": "http.response.start", "status": 200, "headers": []})


class Exchange:
    def __init__(self, portal, user, body=HEAVY, path="/api/v1/jobs/"):
        self.incoming, self.sent = asyncio.Queue(), []
        self.incoming.put_nowait({"type": "http.request", "body": body})
        headers = [(b"authorization", f"Bearer {user}".encode()), (b"content-length", b"%d" % len(body))]
        scope = {"type": "http", "method": "POST", "path": path, "headers": headers}
        self.task = asyncio.create_task(portal(scope, self.incoming.get, self._send))

    async def _send(self, message):
        self.sent.append(message | {"was_read": self.incoming.empty()})

    async def until_read(self):
        await until(self.incoming.empty)
        return self

    async def answer(self):
        await self.task
        return self.sent[0]["status"], dict(self.sent[0]["headers"]), b"".join(m.get("body", b"") for m in self.sent)


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0.001)


@pytest.fixture
def run(monkeypatch):
    monkeypatch.setattr(Credentials, "user_id", lambda credentials: credentials.token)
    monkeypatch.setattr(queue, "MAX_WAIT_SECONDS", 3600)
    monkeypatch.setattr(application, "_ALONE_SECONDS", 3600)

    def run(scenario):
        subprocesses, django = HeldSubprocesses(), HeldDjango()
        asyncio.run(scenario(FairShare(django, HeavyQueue(subprocesses)), subprocesses, django))

    return run


def test_past_the_bound_a_heavy_request_is_refused_unread_while_light_ones_and_other_users_pass(run):
    async def scenario(portal, subprocesses, django):
        django.go.set()
        held = [await Exchange(portal, "ada", path=f"/ada/{n}").until_read() for n in range(MAX_OF_USER)]
        status, headers, body = await (refused := Exchange(portal, "ada")).answer()
        assert (status, headers[b"Retry-After"], refused.sent[0]["was_read"]) == (429, b"2", False)
        assert "16 heavy requests" in json.loads(body)["errors"][0]["message"]
        assert b"what you typed is still there" in (await Exchange(portal, "ada", path="/jobs/new/").answer())[2]
        assert (await Exchange(portal, "ada", b"{}").answer())[0] == 200
        held.append(await Exchange(portal, "bo", path="/bo").until_read())
        subprocesses.go.set()
        assert {await each.answer() == (200, {}, HEAVY) for each in held} == {True}
        assert subprocesses.paths[:3] == ["/ada/0", "/bo", "/ada/1"]
        assert (await Exchange(portal, "ada").answer())[0] == 200

    run(scenario)


def test_the_process_has_a_bound_too_and_so_has_a_wait(run, monkeypatch):
    async def scenario(portal, subprocesses, _):
        first = Exchange(portal, "ada")
        await until(lambda: subprocesses.paths)
        monkeypatch.setattr(queue, "MAX_WAIT_SECONDS", 0)
        assert b"for its turn" in (await Exchange(portal, "bo").answer())[2]
        monkeypatch.setattr(queue, "MAX_OF_ALL", 1)
        assert b"Slipway has 1 heavy" in (await Exchange(portal, "bo").answer())[2]
        subprocesses.go.set()
        await first.task

    run(scenario)


def test_a_request_whose_client_has_left_is_not_run(run):
    async def scenario(portal, subprocesses, _):
        first, second = [await Exchange(portal, "ada", path=path).until_read() for path in ("/1", "/2")]
        second.incoming.put_nowait({"type": "http.disconnect"})
        await second.until_read()
        subprocesses.go.set()
        await asyncio.gather(first.task, second.task)
        assert (subprocesses.paths, second.sent) == (["/1"], [])

    run(scenario)


def test_a_body_that_stops_arriving_gives_its_place_up(run, monkeypatch):
    async def scenario(portal, *_):
        monkeypatch.setattr(bodies, "_LONGEST_SILENCE_SECONDS", 0)
        (exchange := Exchange(portal, "ada")).incoming.get_nowait()
        assert (await exchange.answer())[0] == 408

    run(scenario)


def test_light_requests_take_turns_and_none_is_refused(run):
    async def scenario(portal, _, django):
        sent = [await Exchange(portal, user, b"{}", f"/{user}").until_read() for user in ["ada"] * 50 + ["bo"]]
        assert django.paths == ["/ada", "/bo"]
        django.go.set()
        assert {(await each.answer())[0] for each in sent} == {200}

    run(scenario)


def test_slow_light_requests_overlap_but_never_take_the_whole_connection_pool(run, monkeypatch):
    async def scenario(portal, _, django):
        monkeypatch.setattr(application, "_ALONE_SECONDS", 0)
        sent = [Exchange(portal, "ada", b"{}", "/ada") for _ in range(20)]
        await until(lambda: len(django.paths) >= 3)
        for _ in range(20):  # time enough for the rest, had they not been held
            sent.append(await Exchange(portal, "ada", b"{}", "/ada").until_read())
        assert django.paths == ["/ada"] * 3
        django.go.set()
        assert {(await each.answer())[0] for each in sent} == {200}

    run(scenario)


def test_light_requests_that_wait_without_a_connection_give_up_their_turns(run, monkeypatch):
    async def scenario(portal, _, django):
        pooled = SimpleNamespace(pool=True, in_atomic_block=False, close=lambda: None)
        monkeypatch.setattr(database, "connection", pooled)
        sent = [Exchange(portal, "ada", b"{}", "/waits") for _ in range(20)]
        await until(lambda: len(django.paths) == 20)
        django.go.set()
        await asyncio.gather(*(each.task for each in sent))

    run(scenario)


@pytest.mark.parametrize(
    ("body", "is_heavy"),
    [
        (json.dumps(spec(files={"train.py": "def step(self, *args):\n    return a & b\n" * 500})), False),
        ("name=a&image=b&args=*.py", False),
        (json.dumps(spec(files={str(number): "" for number in range(2000)})), True),
        ("args:\n" + "- 1\n" * 3000, True),
        ("args=" + "1%0D%0A" * 3000, True),
        ("a: &a [1, 1]\nb: [*a, *a]", True),
    ],
    ids=range(6),
)
def test_a_small_body_is_heavy_if_it_holds_many_values(body, is_heavy):
    assert bodies.is_heavy(body.encode()) == is_heavy
