"""The routes for outputs. tests/e2e/test_outputs.py reads them through real pods."""

import asyncio
import io
import os
import random
import tarfile
from threading import Event
from unittest.mock import Mock
from urllib.parse import quote

import pytest
from asgiref.sync import async_to_sync
from django.utils import timezone

from jobs.kube import readers
from jobs.models import Attempt, Cluster, Job
from jobs.storage import output_content, outputs
from jobs.storage.readers import reader_for
from jobs.streaming import downloads
from tests.e2e.waiting import wait_for
from tests.jobs.api.conftest import errors
from tests.jobs.api.reader import busybox, kept  # noqa: F401
from tests.jobs.api.rows import queued

LARGE = random.Random(0).randbytes(3 * 2**20)  # more than the pipes between the pod and its reader hold


def body(response):
    async def read():
        return b"".join([piece async for piece in response.streaming_content])

    return async_to_sync(read)()


@pytest.fixture
def get(api, kept, transactional_db):  # noqa: F811
    return lambda route, headers=None, **query: api.get(f"jobs/{kept.job.pk}/{route}", query, headers=headers)


@pytest.fixture
def folder(kept):  # noqa: F811
    return kept


@pytest.fixture
def checkpoints(folder):
    folder.write({"e3.pt": "three", "run/step-8/model": "eight", "run/step-9/model": "nine", "../secret": "no"})
    inside = {"last.pt": "e3.pt", "best.pt": folder.root / "e3.pt", "latest": "run/step-9"}
    out = {"out": "../secret", "up": folder.root.parent, "gone": "e2.pt", "loop": "loop"}
    folder.link(inside | out | {"run/step-8/base": "../../e3.pt"})
    (folder.root / "empty").mkdir()
    os.mkfifo(folder.root / "pipe")


def paths(response):
    return [output["path"] for output in response.json()["results"]]


def members(response):
    with tarfile.open(fileobj=io.BytesIO(body(response))) as archive:
        return {
            member.name: archive.extractfile(member).read() if member.isfile() else member.linkname or None
            for member in archive
        }


def test_links_are_followed_inside_the_outputs_and_never_out(get, checkpoints):
    files = {o["path"]: (o["size"], o["target"]) for o in get("outputs/").json()["results"]}
    links = dict.fromkeys(["best.pt", "last.pt", "run/step-8/base"], (5, "e3.pt"))
    assert files == links | {"e3.pt": (5, None), "run/step-8/model": (5, None), "run/step-9/model": (4, None)}
    assert [body(get(f"outputs/{name}")) for name in ("best.pt", "latest/model")] == [b"three", b"nine"]
    assert paths(get("outputs/", path="latest")) == ["latest/model"]
    for name in ("out", "up/secret", "gone", "loop", "run/../../secret"):
        for response in (get(f"outputs/{name}"), get("outputs/", path=name), get("outputs.tar", path=name)):
            assert "no output" in errors(response, 404)[""]
    assert "no output" in errors(get("outputs/pipe"), 404)[""]
    assert "is a folder" in errors(get("outputs/run"), 404)[""]


def test_one_level_of_the_tree_shows_every_kind(get, checkpoints):
    kinds = {o["path"]: o["kind"] for o in get("outputs/", recursive="false").json()["results"]}
    assert [name for name in kinds if kinds[name] == "folder"] == ["empty", "latest", "run"]
    assert [name for name in kinds if kinds[name] == "link"] == ["gone", "loop", "out", "up"]
    assert paths(get("outputs/", path="./run/", recursive="false")) == ["run/step-8", "run/step-9"]


def test_a_glob_matches_files_and_whole_folders(get, checkpoints):
    for glob, found in {
        "*.pt": "best.pt e3.pt last.pt",
        "**/e?.pt": "e3.pt",
        "**/model": "run/step-8/model run/step-9/model",
        "run/*-[9]": "run/step-9/model",
        "*model": "",
        "none/*": "",
    }.items():
        assert paths(get("outputs/", glob=glob)) == found.split(), glob


def test_pages_hold_each_file_once_whatever_its_name_and_its_address_gives_it(api, get, folder):
    names = sorted(["a b/100%.txt", "what?#", "line\nend", "a/\n", "é", "-n", "$(x) '", " space ", "a=/b", "*"])
    folder.write({name: name for name in names})
    page, listed = get("outputs/", limit=3).json(), []
    while listed.extend(page["results"]) or page["next"]:
        page = api.get(page["next"]).json()
    assert [output["path"] for output in listed] == names
    assert [body(api.get(output["url"])).decode() for output in listed] == names
    assert members(get("outputs.tar", path=names)) == {f"./{name}": name.encode() for name in names}
    assert "cursor" in errors(get("outputs/", cursor="x"), 400)


def test_an_archives_links_work_once_it_is_unpacked(get, checkpoints):
    whole = members(get("outputs.tar"))
    assert [whole[f"./{name}"] for name in ("best.pt", "latest", "empty", "e3.pt")] == [
        *("e3.pt", "run/step-9", None, b"three")
    ]
    part = {"./run/step-8": None, "./run/step-8/model": b"eight", "./run/step-8/base": b"three"}
    assert members(get("outputs.tar", path="run/step-8")) == members(get("outputs.tar", glob="*/*-8")) == part
    assert members(get("outputs.tar", max_size=4)) == {"./run/step-9/model": b"nine"}
    assert members(get("outputs.tar", max_size=3)) == {}


def test_a_range_is_honoured(get, folder):
    folder.write({"a": (whole := b"0123456789")})
    ranges = {"2-4": (2, 4), "7-": (7, 9), "08-99": (8, 9), "0-0": (0, 0), "-3": (7, 9), "-30": (0, 9)}
    for asked, (first, last) in ranges.items():
        response = get("outputs/a", {"Range": f"bytes={asked}"})
        assert (response.status_code, response["Content-Range"]) == (206, f"bytes {first}-{last}/10")
        assert (body(response), int(response["Content-Length"])) == (whole[first : last + 1], last + 1 - first)
    for passed_over in ("bytes=4-2", "bytes=0-1,4-5", "lines=1-", "bytes=-"):
        response = get("outputs/a", {"Range": passed_over})
        assert (response.status_code, body(response)) == (200, whole)


def test_a_range_is_refused_beyond_the_end_and_passed_over_for_another_version(get, folder):
    folder.write({"a": "old", "empty": ""})
    for name, asked, size in [("a", "bytes=3-", 3), ("a", "bytes=-0", 3), ("empty", "bytes=0-", 0)]:
        assert errors(response := get(f"outputs/{name}", {"Range": asked}), 416)
        assert response["Content-Range"] == f"bytes */{size}"
    first = get("outputs/a")
    assert (body(get("outputs/empty")), body(first)) == (b"", b"old")
    resume = {"Range": "bytes=1-", "If-Range": first["ETag"]}
    assert body(get("outputs/a", resume)) == b"ld"
    folder.write({"a": "newer"})
    assert (body(response := get("outputs/a", resume)), response.status_code) == (b"newer", 200)


def test_a_file_may_grow_or_be_replaced_under_a_download_but_not_be_rewritten(folder):
    def read_while(change):
        folder.write({"model": LARGE})
        os.utime(folder.root / "model", (1, 1))
        pieces = output_content.read(folder.job, "model").pieces
        received.append(next(pieces))
        change(folder.root / "model")
        received.extend(pieces)
        return b"".join(received)

    def append(path):
        with path.open("ab") as file:
            file.write(b"more")

    for change in (append, lambda path: folder.write({"new": "new"}) or (folder.root / "new").replace(path)):
        received = []
        assert read_while(change) == LARGE
    for content in (LARGE[::-1], b"short"):
        received = []
        with pytest.raises(outputs.Changed):
            read_while(lambda path: path.write_bytes(content))  # noqa: B023
        assert len(b"".join(received)) < len(LARGE)


def test_requests_are_capped_and_one_that_is_abandoned_frees_its_place(get, folder, monkeypatch):
    monkeypatch.setattr(readers, "MAX_REQUESTS", 2)
    folder.write({"model": LARGE, "note": "hello"})
    first, second = (output_content.read(folder.job, "model") for _ in range(2))
    assert "limit" in errors(response := get("outputs/note"), 429)[""] and response["Retry-After"]
    assert not folder.reader.retire()
    first.pieces.close()
    wait_for(lambda: folder.pod.processes[0].poll() is not None)
    assert body(get("outputs/note")) == b"hello"
    assert b"".join(second.pieces) == LARGE


def test_an_output_is_an_attachment_with_a_safe_name(get, folder):
    for path, name in {"a/index.html": "index.html", 'x"\r\nA: a': "x___A_ a", "...": "output"}.items():
        folder.write({path: "<html>"})
        response = get(f"outputs/{quote(path)}")
        assert (body(response), response["Content-Disposition"]) == (b"<html>", f'attachment; filename="{name}"')
        assert (response["Content-Type"], response["X-Content-Type-Options"]) == ("application/octet-stream", "nosniff")


def test_a_job_that_keeps_nothing_says_so(api, user):
    job = queued(user)
    for route in ("outputs/", "outputs/model", "outputs.tar"):
        assert "outputs: true" in errors(api.get(f"jobs/{job.pk}/{route}"), 404)[""]


@pytest.fixture
def no_access_checks(monkeypatch):
    monkeypatch.setattr(downloads, "Access", Mock())


def endless(closed):
    def content():
        try:
            while True:
                yield b"<html>"
        finally:
            closed.set()

    next(pieces := content())
    return pieces


def test_the_content_is_closed_when_the_client_leaves_midway(no_access_checks):
    closed = Event()

    async def leave():
        started = asyncio.Event()

        async def read():
            async for _ in downloads.attachment(None, Job(), endless(closed), "model"):
                started.set()

        reader = asyncio.create_task(read())
        await asyncio.wait_for(started.wait(), 60)
        assert not closed.is_set()
        reader.cancel()

    asyncio.run(leave())
    assert closed.wait(10)


def test_the_content_is_closed_when_the_client_left_before_the_answer(no_access_checks):
    response = downloads.attachment(None, Job(), endless(closed := Event()), "model", first_read_timeout=0.01)
    assert closed.wait(10), response


def test_a_kubeconfig_that_cannot_be_used_gives_a_clear_answer(api, kept, monkeypatch, tmp_path):  # noqa: F811
    monkeypatch.setattr("jobs.storage.readers.reader_for", reader_for)
    Cluster.objects.update(kubeconfig_file=str(tmp_path / "missing"))
    Attempt.objects.update(launched_at=timezone.now())
    (message,) = errors(api.get(f"jobs/{kept.job.pk}/outputs/weight.txt"), 503).values()
    assert message.startswith("The outputs cannot be read just now")
