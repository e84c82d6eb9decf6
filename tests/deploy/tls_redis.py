"""A real Redis on loopback that speaks only TLS, with a certificate for 127.0.0.1."""

import os
from contextlib import contextmanager, suppress

from redis import Redis, RedisError

from portal.sandbox import pki, programs, services
from portal.sandbox.processes import Daemon, running


@contextmanager
def tls_redis(folder):
    """Yields its URL, and the file of the authority that signed its certificate."""
    folder.mkdir()
    pki.write(folder)
    port, certificate, authority = services.free_port(), folder / "server.pem", folder / "ca.pem"
    options = {"bind": "127.0.0.1", "port": 0, "save": "", "requirepass": "s3cret", "tls-port": port}
    options |= {"tls-cert-file": certificate, "tls-key-file": certificate, "tls-auth-clients": "no"}
    command = [programs.services() / "bin/redis-server"]
    command += [word for name, value in options.items() for word in (f"--{name}", str(value))]
    url = f"rediss://:s3cret@127.0.0.1:{port}/0"
    with running(daemon := Daemon("redis", command, folder, env={**os.environ, "LC_ALL": "C"})):
        daemon.wait_until(lambda: _answers(url, authority))
        yield url, authority


def _answers(url, authority):
    with suppress(RedisError), Redis.from_url(url, ssl_ca_certs=str(authority), socket_timeout=5) as client:
        return client.ping()
