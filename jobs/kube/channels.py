"""Kubernetes' WebSocket framing for exec and port forwarding: a frame's first byte is its channel."""

import asyncio
import time
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import Any

import aiohttp

from jobs.kube.errors import MissingRight, Refused
from jobs.kube.transport import Transport
from slipway.slowdown import stretched

V4, V5 = "v4.channel.k8s.io", "v5.channel.k8s.io"
_CONNECT_TIMEOUT = stretched(60)
_CLOSE_TIMEOUT = 1
_PING_SECONDS = 10  # well within the idle time-outs of load balancers


class Channels:
    def __init__(self, socket: aiohttp.ClientWebSocketResponse) -> None:
        self._socket, self.protocol = socket, socket.protocol
        self._silent_since: float | None = None  # while somebody waits for a frame
        self.is_finished = False  # the cluster has closed it in order, so nothing is missing

    async def send(self, channel: int, data: bytes) -> None:
        """Waits while the pod does not read. What is sent after the end is dropped; `receive` reports the end."""
        with suppress(ConnectionError):
            await self._socket.send_bytes(bytes([channel]) + data)

    async def receive(self, timeout: float | None = None) -> tuple[int, bytes] | None:
        """The next frame that holds data, or None at the end."""
        self._silent_since = time.monotonic()
        async with asyncio.timeout(timeout):
            while (frame := await self._socket.receive()).type == aiohttp.WSMsgType.BINARY:
                if len(frame.data) > 1:
                    self._silent_since = None
                    return frame.data[0], frame.data[1:]
        self.is_finished |= frame.type == aiohttp.WSMsgType.CLOSE
        return None

    async def keep_alive(self, seconds: float = _PING_SECONDS) -> None:
        """Pings only into silence. A kubelet that has finished answers a ping with a reset, and what it has sent but
        a slow reader has not yet taken is then lost. aiohttp's heartbeat would also hang up on a delayed pong.
        """
        with suppress(ConnectionError):
            while True:
                await asyncio.sleep(seconds)
                if self._silent_since and time.monotonic() - self._silent_since >= seconds:
                    await self._socket.ping()


@asynccontextmanager
async def open_channels(
    transport: Transport, pod_path: str, subresource: str, query: Mapping[str, Any], protocols: Sequence[str]
) -> AsyncIterator[Channels]:
    async with AsyncExitStack() as stack:
        opening = transport.websocket(f"{pod_path}/{subresource}", query, protocols=protocols, timeout=_CONNECT_TIMEOUT)
        try:
            socket = await stack.enter_async_context(opening)
        except Refused as refusal:
            raise MissingRight.or_else(refusal, "create and get", f"pods/{subresource}") from None
        pinging = asyncio.create_task((channels := Channels(socket)).keep_alive())
        try:
            yield channels
        finally:
            pinging.cancel()
            with suppress(TimeoutError):  # a pod that floods, or does not read, never answers the close
                async with asyncio.timeout(_CLOSE_TIMEOUT):
                    await socket.close()
