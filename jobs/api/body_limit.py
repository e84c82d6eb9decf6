"""How large a request may be. It imports nothing that needs the settings, since it wraps Django itself."""

import json
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from slipway.spec.limits import MAX_DOCUMENT_BYTES, MAX_FILES_BYTES
from slipway.units import format_memory

Receive = Callable[[], Awaitable[Mapping[str, Any]]]
Send = Callable[[Mapping[str, Any]], Awaitable[None]]
Application = Callable[[Any, Any, Any], Awaitable[None]]

TOO_LARGE = (
    f"A request may have up to {format_memory(MAX_DOCUMENT_BYTES)}, and a spec's files up to "
    f"{format_memory(MAX_FILES_BYTES)}. Send more with slipway submit --files."
)


def limit_body(application: Application) -> Application:
    """Django copies a whole body to disk before any view or middleware runs, so the limit must stand outside it."""

    async def limited(scope: dict[str, Any], receive: Receive, send: Send) -> None:
        received = 0

        async def counted() -> Mapping[str, Any]:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            if received <= MAX_DOCUMENT_BYTES:
                return message
            await _refuse(send)
            return {"type": "http.disconnect"}

        if declared_size(scope) > MAX_DOCUMENT_BYTES:
            await _refuse(send)
        else:
            await application(scope, counted, send)

    return limited


def declared_size(scope: Mapping[str, Any]) -> int:
    """0 if the request does not say."""
    declared = dict(scope.get("headers", ())).get(b"content-length", b"")
    return int(declared) if declared.isdigit() else 0


async def _refuse(send: Send) -> None:
    body = json.dumps({"errors": [{"path": "", "message": TOO_LARGE}]}).encode()
    headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(body))]
    await send({"type": "http.response.start", "status": 413, "headers": headers})
    await send({"type": "http.response.body", "body": body})
