"""Passes one HTTP request, or one WebSocket, between a browser and a pod."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import suppress
from typing import Any

import httpcore
from django.conf import settings
from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.frames import EXTERNAL_CLOSE_CODES, CloseCode

from jobs.gateway.websockets import until_first
from jobs.proxy import headers, sign_in, sites
from jobs.proxy.upstream import Upstream
from slipway.slowdown import stretched

Receive = Callable[[], Awaitable[Mapping[str, Any]]]
Send = Callable[[Mapping[str, Any]], Awaitable[None]]

_MAX_MESSAGE_BYTES = 64 * 2**20  # from a pod; a notebook's output may hold large images


class Exchange:
    def __init__(self, label: str, scope: Mapping[str, Any], receive: Receive, send: Send) -> None:
        self._scope, self._receive, self._send = scope, receive, send
        self.label, self.origin = label, sites.origin(label)
        self.is_websocket, self.method = scope["type"] == "websocket", scope.get("method", "GET")
        self.headers = headers.decode(scope["headers"])
        self.target: str = b"?".join(filter(None, [scope["raw_path"], scope["query_string"]])).decode("latin-1")
        self.added_headers: headers.Headers = []  # for the response
        self._has_answered = False
        self._our_cookies = sign_in.cookie_name(), settings.SESSION_COOKIE_NAME

    async def answer(self, status: int, text: str = "", *more: tuple[str, str]) -> None:
        """In the pod's place. If the pod's answer has begun, that is broken off."""
        if self._has_answered:
            if self.is_websocket:
                await self._close(CloseCode.GOING_AWAY)
            return  # the server drops a connection whose response is unfinished
        body, kind = text.encode(), "websocket.http.response" if self.is_websocket else "http.response"
        fields = [("content-type", "text/plain; charset=utf-8"), ("content-length", str(len(body)))]
        fields += [("cache-control", "no-store"), ("x-content-type-options", "nosniff"), *more]
        await self._send({"type": f"{kind}.start", "status": status, "headers": headers.encode(fields)})
        await self._send({"type": f"{kind}.body", "body": body})

    async def forward(self, upstream: Upstream) -> None:
        passed = headers.to_pod(self.headers, self.origin, upstream.port, self._our_cookies)
        await (self._websocket if self.is_websocket else self._http)(upstream, passed)

    async def _http(self, upstream: Upstream, passed: headers.Headers) -> None:
        has_body = any(name in ("content-length", "transfer-encoding") for name, _ in self.headers)
        parts: asyncio.Queue[Mapping[str, Any]] = asyncio.Queue(1)

        async def until_browser_leaves() -> None:
            while (message := await self._receive())["type"] == "http.request":
                await parts.put(message)

        async def body() -> AsyncIterator[bytes]:
            while True:
                yield (part := await parts.get()).get("body", b"")
                if not part.get("more_body"):
                    return

        async def exchange() -> None:
            url = httpcore.URL(
                scheme="http", host="localhost", port=upstream.port, target=self.target.encode("latin-1")
            )
            content = body() if has_body else None
            async with upstream.http.stream(self.method, url, headers=headers.encode(passed), content=content) as got:
                fields = headers.decode(got.headers)
                fields = headers.from_pod(got.status, fields, self.origin, upstream.port, self._our_cookies)
                self._has_answered = True
                start = {"status": got.status, "headers": headers.encode(fields + self.added_headers)}
                await self._send({"type": "http.response.start", **start})
                async for data in got.aiter_stream():
                    await self._send({"type": "http.response.body", "body": data, "more_body": True})
            await self._send({"type": "http.response.body"})

        await until_first(exchange(), until_browser_leaves())

    async def _websocket(self, upstream: Upstream, passed: headers.Headers) -> None:
        try:
            async with (
                upstream.connect() as socket,
                connect(
                    f"ws://localhost:{upstream.port}{self.target}",
                    sock=socket,
                    additional_headers=[(name, value) for name, value in passed if name != "host"],
                    subprotocols=self._scope["subprotocols"] or None,
                    user_agent_header=None,
                    compression=None,
                    max_size=_MAX_MESSAGE_BYTES,
                    max_queue=1,
                    open_timeout=stretched(60),  # Jupyter answers only once the kernel does
                    ping_interval=None,
                    close_timeout=1,
                ) as pod,
            ):
                self._has_answered = True
                await self._send({"type": "websocket.accept", "subprotocol": pod.subprotocol})
                await until_first(self._to_pod(pod), self._from_pod(pod))
        except InvalidStatus as refusal:
            status = refusal.response.status_code
            await self.answer(status if 400 <= status < 500 else 502, "The job's program refused the WebSocket.")

    async def _to_pod(self, pod: ClientConnection) -> None:
        while (message := await self._receive())["type"] != "websocket.disconnect":
            if message["type"] == "websocket.receive":
                with suppress(ConnectionClosed):  # the other direction tells the browser
                    await pod.send(message["text"] if message.get("bytes") is None else message["bytes"])
        await pod.close(_sendable(message.get("code")))

    async def _from_pod(self, pod: ClientConnection) -> None:
        with suppress(ConnectionClosed, OSError):  # ASGI's error for a browser that has gone
            async for data in pod:
                await self._send({"type": "websocket.send", "text" if isinstance(data, str) else "bytes": data})
        await self._close(_sendable(pod.close_code), pod.close_reason or "")

    async def _close(self, code: int, reason: str = "") -> None:
        with suppress(OSError, RuntimeError):  # it is closed already
            await self._send({"type": "websocket.close", "code": code, "reason": reason})


def _sendable(code: int | None) -> int:
    """Some codes only report how a connection ended, and may not be sent."""
    if code == CloseCode.NO_STATUS_RCVD:
        return CloseCode.NORMAL_CLOSURE
    return code if code and (code in EXTERNAL_CLOSE_CODES or code >= 3000) else CloseCode.GOING_AWAY
