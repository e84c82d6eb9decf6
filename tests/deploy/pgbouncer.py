"""A real PgBouncer on loopback, in session mode. conda-forge has none, so it is unpacked from the system's packages."""

import os
import shutil
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit

import psycopg
import pytest

from portal.sandbox import cache, debian, programs, services
from portal.sandbox.processes import Daemon, running

# The libraries' names differ between releases of Debian and Ubuntu.
_PACKAGES = ["pgbouncer", "?reverse-depends(?exact-name(pgbouncer)) ?or(~n^libevent,~n^libc.*ares)"]


@contextmanager
def pgbouncer(folder, postgres):
    """Yields the URL that reaches the server of the URL `postgres` through it, with any of its databases."""
    (program, env), server, port = _program(), urlsplit(postgres), services.free_port()
    folder.mkdir()
    (folder / "users.txt").write_text(f'"{server.username}" "{server.password}"\n')
    (folder / "pgbouncer.ini").write_text(
        f"""[databases]
* = host={server.hostname} port={server.port}
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {port}
unix_socket_dir =
auth_type = scram-sha-256
auth_file = {folder / "users.txt"}
pool_mode = session
default_pool_size = 50
"""
    )
    # Like PostgreSQL, it refuses root.
    as_user = [programs.services() / "bin/unshare", "--map-user=1000", "--map-group=1000"] if os.geteuid() == 0 else []
    url = server._replace(netloc=f"{server.username}:{server.password}@127.0.0.1:{port}").geturl()
    with running(daemon := Daemon("pgbouncer", [*as_user, program, folder / "pgbouncer.ini"], folder, env=env)):
        daemon.wait_until(lambda: _answers(url))
        yield url


def _program():
    if found := shutil.which("pgbouncer"):
        return found, None
    if not shutil.which("apt-get"):
        pytest.skip("Install PgBouncer: this system has no apt to fetch it with.")
    root = cache.entry("pgbouncer", _PACKAGES, lambda folder: debian.unpack(_PACKAGES, folder, "PgBouncer"))
    libraries = {str(library.parent) for library in root.rglob("lib*.so.*")}
    return root / "usr/sbin/pgbouncer", {**os.environ, "LD_LIBRARY_PATH": os.pathsep.join(libraries)}


def _answers(url):
    with suppress(psycopg.OperationalError), psycopg.connect(url, connect_timeout=5):
        return True
