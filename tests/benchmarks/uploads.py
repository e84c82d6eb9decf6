"""A first upload of code against `tar | curl` of the same tree, what an edit sends, and the web process's memory."""

import shlex
import statistics
import subprocess
import tempfile
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from uuid import uuid4

from portal.accounts import tokens
from slipway import Client
from tests.benchmarks.figures import children, megabytes
from tests.factories import make_team, make_user
from tests.server import web_process
from tests.trees import counting_sent, edit_a_line, make_tree, members_of


def run(sizes=((200, 3), (1000, 1))):
    return {f"{size}_MB": _measure(size, rounds) for size, rounds in sizes}


def _measure(size, rounds):
    ours, plain, compressed = [], [], []
    with (
        tempfile.TemporaryDirectory() as folder,
        web_process(SLIPWAY_LOG_LEVEL="WARNING") as (url, web),
        _discarding_server() as sink,
    ):
        root = make_tree(Path(folder), files=100 * size, size=size * 10**6)
        for _ in range(rounds):
            team = make_team(name := f"t{uuid4().hex[:8]}")  # a new team has none of it
            with Client(url, tokens.issue(make_user(name, team), "bench")) as client:
                client.me()
                if not ours:
                    before = megabytes(web.pid, "VmHWM")
                plain.append(_tar_to(sink, root, "-c"))
                compressed.append(_tar_to(sink, root, "-I 'gzip -1' -c"))
                ours.append(_upload(client, root))
                edit_a_line(root)
                with counting_sent() as sent:
                    again = _upload(client, root)
        peak = sum(megabytes(pid, "VmHWM") for pid in (web.pid, *children(web.pid)))
    first, tar, tar_gzip = map(statistics.median, (ours, plain, compressed))
    return {
        "files": 100 * size,
        "first_upload_s": round(first, 2),
        "tar_curl_s": round(tar, 2),
        "ratio": round(first / tar, 1),
        "ratio_to_tar_gzip_curl": round(first / tar_gzip, 1),
        "after_an_edit_s": round(again, 2),
        "after_an_edit_bytes": sum(sent),
        "web_megabytes_before": before,
        "web_peak_megabytes": peak,
    }


def _upload(client, root):
    began = time.perf_counter()
    client.with_code({}, members_of(root))
    return time.perf_counter() - began


def _tar_to(url, root, options):
    command = f"tar {options} -C {shlex.quote(str(root))} . | curl -sSf --noproxy '*' -H Expect: -T - {url}"
    began = time.perf_counter()
    subprocess.run(["bash", "-o", "pipefail", "-c", command], check=True)
    return time.perf_counter() - began


class _Discard(BaseHTTPRequestHandler):
    def do_PUT(self):
        while size := int(self.rfile.readline(), 16):
            self.rfile.read(size + 2)
        self.rfile.readline()
        self.send_response_only(204)
        self.end_headers()


@contextmanager
def _discarding_server():
    with HTTPServer(("127.0.0.1", 0), _Discard) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/"
        finally:
            server.shutdown()
