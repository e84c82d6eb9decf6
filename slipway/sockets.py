"""A WebSocket to the portal. Binary frames carry data, and text frames a JSON object.

It is asynchronous, since the library's threaded client stops reading while a write waits, and both ends can then wait
for each other. The client imports this module on first use, so that no other command waits for asyncio to load.
"""

import asyncio
import json
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from typing import Any

import httpx
from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import ConnectionClosed, InvalidStatus, WebSocketException

from slipway.errors import SlipwayError, Unreachable
from slipway.slowdown import stretched

Message = bytes | dict[str, Any]

_SILENCE_TIMEOUT = stretched(60)  # the portal sends a keep-alive every 15 s


class Socket:
    """One task may receive while others send."""

    def __init__(self, connection: ClientConnection, portal: str) -> None:
        self._connection, self._portal = connection, portal

    async def send(self, message: Message) -> None:
        """Waits while the job does not read. What is sent after the end is dropped; `receive` reports the end."""
        with suppress(ConnectionClosed):
            await self._connection.send(json.dumps(message) if isinstance(message, dict) else message)

    async def receive(self) -> Message | None:
        """None once the portal has finished. Raises what the portal gives as its reason for ending early."""
        while True:
            try:
                async with asyncio.timeout(_SILENCE_TIMEOUT):
                    frame = await self._connection.recv()
            except (ConnectionClosed, TimeoutError):
                if self._connection.close_code == 1000:
                    return None
                raise Unreachable(f"The connection to {self._portal} broke off.") from None
            if isinstance(frame, bytes):
                return frame
            if "error" in (message := json.loads(frame)):
                raise SlipwayError(message["error"])
            if message:
                return dict(message)


class _Connect(connect):
    def process_redirect(self, exc: Exception) -> Exception | str:
        return exc  # the new address should not get the token


@asynccontextmanager
async def open_socket(
    url: httpx.URL,
    headers: Mapping[str, str],
    *,
    trust_env: bool,
    error_from: Callable[[httpx.Response], SlipwayError],
) -> AsyncIterator[Socket]:
    portal, secure = f"{url.scheme}://{url.netloc.decode()}", url.scheme == "https"
    try:
        connection = await _Connect(
            str(url.copy_with(scheme="wss" if secure else "ws")),
            additional_headers=headers,
            ssl=httpx.create_ssl_context(trust_env=trust_env) if secure else None,  # trusts what requests trust
            proxy=True if trust_env else None,
            compression=None,
            open_timeout=stretched(30),
            ping_interval=None,  # back-pressure delays a pong
            close_timeout=1,
            max_size=None,
        )
    except InvalidStatus as error:
        refusal = error.response
        moved = [("Location", location) for location in refusal.headers.get_all("Location")]
        raise error_from(httpx.Response(refusal.status_code, headers=moved, content=bytes(refusal.body))) from None
    except (OSError, WebSocketException, ImportError) as error:  # a SOCKS proxy needs a further package
        raise Unreachable(f"{portal} does not answer: {str(error) or type(error).__name__}") from error
    try:
        yield Socket(connection, portal)
    finally:
        with suppress(TimeoutError):
            async with asyncio.timeout(2):  # the closing frame may wait behind input that the job does not read
                await connection.close()
        connection.transport.abort()
