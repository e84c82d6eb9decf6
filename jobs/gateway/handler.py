"""WebSockets in Django. A handshake passes the middleware and a view as a GET, so the same rules hold for both.

This imports no models, since it is loaded before Django is set up.
"""

from collections.abc import Awaitable, Callable
from io import BytesIO
from typing import Any

from asgiref.sync import ThreadSensitiveContext, sync_to_async
from django.core import signals
from django.core.handlers.asgi import ASGIHandler
from django.http import HttpRequest, HttpResponse, HttpResponseBase

Receive = Callable[[], Awaitable[Any]]
Send = Callable[[Any], Awaitable[None]]


class Upgrade(HttpResponse):
    """A view's answer that hands the WebSocket to `serve`, which has to accept it."""

    status_code = 101

    def __init__(self, serve: Callable[[Receive, Send], Awaitable[None]]) -> None:
        super().__init__()
        self.serve = serve


def is_handshake(request: HttpRequest) -> bool:
    return getattr(request, "scope", {}).get("type") == "websocket"


def _as_get(scope: dict[str, Any]) -> dict[str, Any]:
    # Traefik forwards a handshake's scheme as wss, which Django would take for insecure, and redirect.
    headers = [
        (name, value.replace(b"ws", b"http") if name == b"x-forwarded-proto" else value)
        for name, value in scope["headers"]
    ]
    return scope | {"method": "GET", "scheme": scope["scheme"].replace("ws", "http"), "headers": headers}


class Handler(ASGIHandler):
    async def __call__(self, scope: Any, receive: Receive, send: Send) -> None:
        if scope["type"] != "websocket":
            return await super().__call__(scope, receive, send)
        await receive()  # websocket.connect
        response = await self._respond(_as_get(scope))
        if isinstance(response, Upgrade):
            await response.serve(receive, send)
        elif isinstance(response, HttpResponse) and response.status_code >= 300:
            headers = [(name.encode(), value.encode()) for name, value in response.items()]
            await send({"type": "websocket.http.response.start", "status": response.status_code, "headers": headers})
            await send({"type": "websocket.http.response.body", "body": response.content})
        else:  # an ordinary route, whose answer another origin must not get this way
            await send({"type": "websocket.close"})

    async def _respond(self, scope: dict[str, Any]) -> HttpResponseBase:
        """The request's thread and its database connection are given back before this returns."""
        async with ThreadSensitiveContext():
            await signals.request_started.asend(sender=type(self), scope=scope)
            request, response = self.create_request(scope, BytesIO())
            answer = await self.get_response_async(request) if request else response
            assert answer is not None
            await sync_to_async(answer.close)()
            return answer
