"""Each of Slipway's three Redis clients, against a real Redis that speaks only TLS."""

import asyncio
import logging
from urllib.parse import quote

import pytest
from celery import Celery
from kombu.exceptions import OperationalError
from redis import RedisError

from jobs.coordination import wakeups
from jobs.streaming.hub import Hub
from tests.deploy.test_settings import load
from tests.deploy.tls_redis import tls_redis
from tests.e2e.waiting import wait_for

CONNECTED, REFUSED = "connected", "certificate verify failed"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with tls_redis(tmp_path_factory.mktemp("tls") / "redis") as found:
        yield found


def celery(loaded, settings, caplog):
    with Celery(set_as_current=False, fixups=[]) as app:
        app.config_from_object(loaded, namespace="CELERY")
        with app.connection_for_write() as connection:
            connection.connect()
    return CONNECTED


def wake_ups(loaded, settings, caplog):
    settings.REDIS_URL = loaded["REDIS_URL"]
    try:
        return wakeups.redis().ping() and CONNECTED
    finally:
        wakeups.redis().connection_pool.disconnect()


def streams(loaded, settings, caplog):
    async def subscribe():
        """A hub wakes its listeners once it has subscribed, and logs why it could not."""
        with Hub(loaded["REDIS_URL"], retry_seconds=3600).listen({"any"}) as listener:
            await listener.wait(60)  # the first call returns at once
            while not (complaints := [each.message for each in caplog.records if each.name == "jobs.streaming.hub"]):
                if await listener.wait(0.05):
                    return CONNECTED
            return complaints[0]

    caplog.clear()
    with caplog.at_level(logging.WARNING):
        return asyncio.run(subscribe())


@pytest.mark.parametrize("client", [celery, wake_ups, streams])
@pytest.mark.parametrize(
    ("host", "query", "is_systems", "expected"),
    [
        ("127.0.0.1", "", False, REFUSED),
        ("127.0.0.1", "?ssl_check_hostname=false", False, REFUSED),
        ("127.0.0.1", "", True, CONNECTED),
        ("127.0.0.1", "?ssl_ca_certs={authority}", False, CONNECTED),
        ("127.0.0.1", "?ssl_cert_reqs=none", False, CONNECTED),
        ("localhost", "", True, REFUSED),
        ("localhost", "?ssl_ca_certs={authority}", False, REFUSED),
    ],
)
def test_the_certificate_and_its_name_are_verified(
    server, monkeypatch, settings, caplog, client, host, query, is_systems, expected
):
    url, authority = server
    url = url.replace("127.0.0.1", host) + query.format(authority=quote(str(authority)))
    loaded, _ = load(monkeypatch, REDIS_URL=url)
    if is_systems:
        monkeypatch.setenv("SSL_CERT_FILE", str(authority))

    def outcome():
        try:
            return client(loaded, settings, caplog)
        except (RedisError, OperationalError) as error:
            return str(error)

    # On a busy machine, the clients' short time-outs may pass first.
    assert expected in wait_for(outcome, until=lambda text: text == CONNECTED or REFUSED in text)
