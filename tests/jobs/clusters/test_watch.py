"""Against a scripted stand-in for the API server, since a real one does not misbehave on request."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import islice

import yaml

from jobs.clusters import watch as watching
from jobs.clusters.client import Api
from jobs.clusters.watch import Changed, Health, Listed, watch

SILENCE = object()


def thing(name, version="1"):
    return {"metadata": {"name": name, "resourceVersion": version}}


def listing(*names, **metadata):
    return [{"metadata": {"resourceVersion": "1", **metadata}, "items": [thing(name) for name in names]}]


@contextmanager
def scripted(tmp_path, *answers):
    script, requests, over = iter(answers), [], threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.path)
            self.send_response(200)
            self.end_headers()
            for line in next(script):
                over.wait() if line is SILENCE else self.wfile.write(json.dumps(line).encode() + b"\n")

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        config = {
            "current-context": "a",
            "contexts": [{"name": "a", "context": {"cluster": "a"}}],
            "clusters": [{"name": "a", "cluster": {"server": f"http://127.0.0.1:{server.server_port}"}}],
        }
        (file := tmp_path / "kubeconfig").write_text(yaml.safe_dump(config))
        try:
            yield watch(Api(file=str(file)), "/things", lambda body: body["metadata"]["name"], over), requests
        finally:
            over.set()
            server.shutdown()


def test_a_watch_goes_on_from_its_last_version_and_lists_again_after_a_410(tmp_path):
    changes = [{"type": "DELETED", "object": thing("a", "2")}, {"type": "BOOKMARK", "object": thing("", "7")}]
    expired = [{"type": "ERROR", "object": {"code": 410, "message": "too old"}}]
    pages = [listing("a", **{"continue": "more"}), listing("b")]
    with scripted(tmp_path, *pages, changes, expired, listing("c")) as (news, requests):
        expected = [Listed(["a", "b"]), Health(), Changed("a", deleted=True), Health(), Listed(["c"])]
        assert list(islice(news, 5)) == expected
    assert "resourceVersion=7" in requests[3]


def test_a_watch_that_stays_open_and_silent_is_given_up_and_the_change_is_seen(tmp_path, monkeypatch):
    monkeypatch.setattr(watching, "WATCH_SECONDS", 0)
    monkeypatch.setattr(watching, "TIMEOUT", 1)
    with scripted(tmp_path, listing("a"), [SILENCE], listing("b")) as (news, _):
        *_, silence, relisted = islice(news, 4)
    assert "timed out" in silence.error
    assert relisted == Listed(["b"])
