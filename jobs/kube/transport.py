"""The one way to a cluster's API server: calls, watches, logs and exec all pass through here, on any event loop.

It is aiohttp, which speaks both HTTP and WebSocket, under the kubernetes package's synchronous kubeconfig loader.
`kubernetes.aio` is aiohttp too, but its loader ignores proxy-url. kr8s would bring a second loader and object models.
"""

import asyncio
import json
import random
import time
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any
from urllib.parse import urlencode

import aiohttp

from jobs.kube import bridge
from jobs.kube.endpoints import Endpoint
from jobs.kube.errors import Refused, Silent, Throttled, Unreachable
from slipway.slowdown import stretched

JSON = "application/json"
REQUEST_TIMEOUT = stretched(10)  # seconds without a byte from the server
_MAX_WAIT_IN_REQUEST = 3  # a longer Retry-After is raised as Throttled, so that it does not tie up a worker
_MAX_RETRY_AFTER = 300


class Transport:
    def __init__(self, kubeconfig: str = "", file: str = "") -> None:
        self._source = kubeconfig, file
        self._endpoint: Endpoint | None = None
        with suppress(Unreachable):  # each call then tries again and raises it, where callers expect a cluster's errors
            self._endpoint = Endpoint(kubeconfig, file)
        self._not_before: dict[tuple[str, str], float] = {}  # by method and path, as Retry-After has asked

    @asynccontextmanager
    async def request(
        self,
        method: str,
        path: str,
        query: Mapping[str, Any],
        *,
        body: object = None,
        media_type: str = JSON,
        timeout: float = REQUEST_TIMEOUT,
    ) -> AsyncIterator[aiohttp.StreamReader]:
        """The body of a successful response. Any failure, even while reading it, is a ClusterError."""
        headers = {"Accept" if body is None else "Content-Type": media_type}
        data = None if body is None else json.dumps(body).encode()
        async with self._session(timeout) as (session, endpoint):
            async with asyncio.timeout(3 * timeout):  # aiohttp puts no limit on sending
                url = _url(endpoint, path, query)
                response = await session.request(method, url, headers=headers, data=data, ssl=endpoint.tls)
            async with response:
                yield response.content

    @asynccontextmanager
    async def websocket(
        self, path: str, query: Mapping[str, Any], *, protocols: Sequence[str], timeout: float
    ) -> AsyncIterator[aiohttp.ClientWebSocketResponse]:
        async with (
            self._session(timeout) as (session, endpoint),
            session.ws_connect(_url(endpoint, path, query), protocols=protocols, ssl=endpoint.tls) as socket,
        ):
            yield socket

    @asynccontextmanager
    async def _session(self, timeout: float) -> AsyncIterator[tuple[aiohttp.ClientSession, Endpoint]]:
        if (endpoint := self._endpoint) and not (endpoint.may_block or endpoint.is_expiring()):
            authorization = endpoint.authorization()
        else:
            endpoint, authorization = await asyncio.to_thread(self._authenticate)
        pool = bridge.connection_pool()
        try:
            async with aiohttp.ClientSession(
                connector=pool,
                connector_owner=pool is None,
                proxy=endpoint.proxy,
                headers=authorization | {"User-Agent": "slipway", "Accept-Encoding": "identity"},
                timeout=aiohttp.ClientTimeout(connect=timeout, sock_connect=timeout / 2, sock_read=timeout),
                middlewares=[self._send],
            ) as session:
                yield session, endpoint
        except aiohttp.SocketTimeoutError as error:
            raise Silent("The cluster does not answer: the read timed out.") from error
        except aiohttp.ClientResponseError as error:  # its text would show a proxy's password
            raise Unreachable(f"The cluster does not answer: {error.status} {error.message}") from None
        except (aiohttp.ClientError, OSError) as error:
            if isinstance(error, aiohttp.ClientSSLError):
                self._endpoint = None  # a mounted file may hold a newer certificate by now
            cause = "the connection timed out." if isinstance(error, TimeoutError) else error
            if isinstance(error, aiohttp.ClientConnectorError):
                cause = f"{error.host}:{error.port}: {error.os_error}"
            raise Unreachable(f"The cluster does not answer: {cause}") from error

    def _authenticate(self) -> tuple[Endpoint, dict[str, str]]:
        endpoint = self._endpoint
        if endpoint is None or endpoint.is_expiring():
            endpoint = self._endpoint = Endpoint(*self._source)
        return endpoint, endpoint.authorization()

    async def _send(self, request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType) -> aiohttp.ClientResponse:
        """Waits as long as the server has asked, and raises for any status but success."""
        key, deadline = (request.method, request.url.path), time.monotonic() + _MAX_WAIT_IN_REQUEST
        while True:
            if (wait := self._not_before.get(key, 0) - time.monotonic()) > 0:
                if time.monotonic() + wait > deadline:
                    raise Throttled(wait)
                await asyncio.sleep(wait)
            response = await send(request)
            if response.status < 300:
                return response
            async with response:
                message, reason, invalid_fields = _read_status(await response.read())
            self._note_retry_after(key, response)
            if response.status != 429:  # only then is the request known to have had no effect
                break
        if response.status == 401:
            self._endpoint = None  # a mounted file may hold a newer token by now
            raise Unreachable("The cluster does not accept Slipway's credential.")
        if response.status == 408 or response.status >= 500:
            raise Unreachable(f"The cluster answered {response.status}: {message}")
        raise Refused(response.status, message, reason, invalid_fields)

    def _note_retry_after(self, key: tuple[str, str], response: aiohttp.ClientResponse) -> None:
        header = response.headers.get("Retry-After", "")
        if response.status == 429 or (response.status >= 500 and header):
            now, seconds = time.monotonic(), min(max(float(header), 1), _MAX_RETRY_AFTER) if header.isdecimal() else 1
            pending = {other: at for other, at in self._not_before.copy().items() if at > now}
            self._not_before = pending | {key: now + seconds * random.uniform(1, 1.2)}


def _url(endpoint: Endpoint, path: str, query: Mapping[str, Any]) -> str:
    return f"{endpoint.url}{path}?{urlencode(query, doseq=True)}"


def _read_status(body: bytes) -> tuple[str, str, list[str]]:
    """The message, reason and invalid fields of a Status object, or the start of what a proxy sent in its place."""
    try:
        status = json.loads(body)
        fields = [cause["field"] for cause in status.get("details", {}).get("causes", ()) if "field" in cause]
        return str(status["message"]), status.get("reason", ""), fields
    except (ValueError, LookupError, TypeError, AttributeError):
        return body[:300].decode(errors="replace").replace("\0", ""), "", []
