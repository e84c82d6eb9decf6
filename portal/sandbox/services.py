"""PostgreSQL, Redis and Prometheus on loopback, for the sandbox and the tests."""

import json
import os
import secrets
import shutil
import signal
import socket
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import httpx
import psycopg
from redis import Redis, RedisError

from portal.sandbox import programs
from portal.sandbox.files import read_or_create_secret, write_private
from portal.sandbox.processes import Command, Daemon, run, running
from slipway.slowdown import stretched


@contextmanager
def postgres(folder: Path, records: Path | None = None) -> Iterator[str]:
    """Run PostgreSQL with its data in `folder`, and yield its URL. Its log and pid go under `records`."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    folder, binaries = folder.resolve(), programs.services() / "bin"
    # PostgreSQL refuses root. In a user namespace root goes by another number, and still reaches its own files.
    as_user: Command = [binaries / "unshare", "--map-user=1000", "--map-group=1000"] if os.geteuid() == 0 else []
    password, data, port = read_or_create_secret(folder / "password"), folder / "data", free_port()
    if not data.exists():
        draft = folder / "draft"
        shutil.rmtree(draft, ignore_errors=True)
        options = ["--username=slipway", "--auth=scram-sha-256", "--encoding=UTF8", "--locale=C", "--no-sync"]
        options += ["--locale-provider=builtin", "--builtin-locale=C.UTF-8", f"--pwfile={folder / 'password'}"]
        run(*as_user, binaries / "initdb", *options, draft, doing="Creating the database")
        draft.rename(data)
    _remove_stale_lock(data / "postmaster.pid")
    settings = ["listen_addresses=127.0.0.1", f"port={port}", "unix_socket_directories=", "max_connections=200"]
    daemon = Daemon(
        "postgres",
        [*as_user, binaries / "postgres", "-D", data, *(f"--{setting}" for setting in settings)],
        records or folder,
        env={**os.environ, "LC_ALL": "C"},
        stop_signal=signal.SIGINT,
        orphan_signal="QUIT",  # unlike KILL, it frees the shared memory
    )
    url = f"postgres://slipway:{password}@127.0.0.1:{port}/postgres"
    with running(daemon):
        daemon.wait_until(lambda: _postgres_answers(url))
        yield url


@contextmanager
def redis(folder: Path, records: Path | None = None) -> Iterator[str]:
    """Run a Redis that stores and evicts nothing, and yield its URL. Its log and pid go under `records`."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    password, port, config = secrets.token_hex(32), free_port(), folder.resolve() / "redis.conf"
    settings = ["bind 127.0.0.1", f"port {port}", f"requirepass {password}", 'save ""', "maxmemory-policy noeviction"]
    write_private(config, "\n".join(settings))
    command = [programs.services() / "bin/redis-server", config]
    daemon = Daemon("redis", command, records or folder, env={**os.environ, "LC_ALL": "C"})
    url = f"redis://:{password}@127.0.0.1:{port}/0"
    with running(daemon):
        daemon.wait_until(lambda: _redis_answers(url))
        yield url


@contextmanager
def prometheus(
    folder: Path, scrape_configs: Sequence[object], records: Path | None = None, options: Sequence[str] = ()
) -> Iterator[str]:
    """Run a Prometheus that starts empty, and yield its URL. Its log and pid go under `records`."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(mode=0o700, parents=True)
    address, config = f"127.0.0.1:{free_port()}", folder.resolve() / "prometheus.yaml"
    write_private(config, json.dumps({"scrape_configs": scrape_configs}))
    options = [f"--config.file={config}", f"--web.listen-address={address}", *options]
    options += [f"--storage.tsdb.path={config.parent / 'data'}", "--storage.tsdb.retention.time=2h"]
    daemon = Daemon("prometheus", [programs.prometheus() / "bin/prometheus", *options], records or folder)
    with running(daemon), httpx.Client(base_url=f"http://{address}", trust_env=False) as client:
        daemon.wait_until(lambda: _prometheus_answers(client))
        yield f"http://{address}"


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def _remove_stale_lock(lock: Path) -> None:
    """After a power cut the lock names a pid that another program may have by now, and PostgreSQL would not start."""
    if lock.exists() and shutil.which("ps"):
        pid = lock.read_text().partition("\n")[0]
        if b"postgres" not in subprocess.run(["ps", "-o", "comm=", "-p", pid], capture_output=True).stdout:
            lock.unlink(missing_ok=True)


def _postgres_answers(url: str) -> bool:
    try:
        psycopg.connect(url, connect_timeout=stretched(2)).close()
    except psycopg.OperationalError:
        return False
    return True


def _redis_answers(url: str) -> bool:
    try:
        with Redis.from_url(url, socket_timeout=stretched(2)) as client:
            return bool(client.ping())
    except RedisError:
        return False


def _prometheus_answers(client: httpx.Client) -> bool:
    try:
        return client.get("/-/ready").status_code != 503
    except httpx.TransportError:
        return False
