"""HTTP that tries again. Every request that the client sends is safe to repeat, if need be by its Idempotency-Key."""

import json
import logging
import random
import time
from collections.abc import Iterator
from contextlib import AbstractAsyncContextManager, closing, contextmanager, suppress
from typing import TYPE_CHECKING, Any

import httpx
from httpx_sse import EventSource

from slipway.credentials import LOOPBACK, Credentials
from slipway.errors import BrokeOff, Refused, SlipwayError, Unreachable
from slipway.slowdown import stretched
from slipway.spec import Problem

if TYPE_CHECKING:
    from slipway.sockets import Socket

log = logging.getLogger(__name__)

RETRYABLE = (429, 502, 503, 504)
_FIRST_CONTACT_TIMEOUT = 2  # seconds; an address that has never answered is more likely wrong than restarting
_BUSY_FACTOR = 10  # a portal that says when to come back is waited for so much longer than one that does not answer
_RECONNECT_TIMEOUT = 600  # seconds without a portal that a stream sits out


class Transport:
    def __init__(self, credentials: Credentials, retry_timeout: float) -> None:
        self.url, self._retry_timeout, self._has_connected = credentials.url, retry_timeout, False
        self._http = httpx.Client(
            base_url=f"{self.url}/api/v1/",
            headers={"Authorization": f"Bearer {credentials.token}"},
            timeout=httpx.Timeout(stretched(90), connect=10),  # reading outputs waits up to a minute for a pod
            trust_env=httpx.URL(self.url).host not in LOOPBACK,
        )

    def close(self) -> None:
        self._http.close()

    def get(self, path: str, /, **parameters: Any) -> Any:
        return self.json("GET", path, params=_without_none(parameters))

    def post(self, path: str, data: object = None, key: str | None = None) -> Any:
        headers = {"Content-Type": "application/json"} | ({"Idempotency-Key": key} if key else {})
        return self.json("POST", path, content=json.dumps(data), headers=headers)

    def patch(self, path: str, data: object) -> Any:
        return self.json("PATCH", path, content=json.dumps(data), headers={"Content-Type": "application/json"})

    def pages(self, path: str, /, **parameters: Any) -> Iterator[Any]:
        while True:
            page = self.get(path, **parameters)
            yield from page["results"]
            if not page["next"]:
                return
            # Only the cursor: behind a proxy, the link may name a host that should not get the token.
            parameters["cursor"] = httpx.URL(page["next"]).params["cursor"]

    def json(self, method: str, path: str, **options: Any) -> Any:
        response = self._send(method, path, self._retry_timeout, stream=False, **options)
        try:
            return None if response.status_code == 204 else response.json()
        except ValueError:
            raise SlipwayError(f"{self.url} does not answer as Slipway does. Check the address.") from None

    @contextmanager
    def stream(
        self, path: str, /, *, headers: dict[str, str] | None = None, **parameters: Any
    ) -> Iterator[httpx.Response]:
        with closing(
            self._send("GET", path, self._retry_timeout, stream=True, params=_without_none(parameters), headers=headers)
        ) as response:
            try:
                yield response
            except httpx.RequestError as error:
                raise BrokeOff(f"The answer from {self.url} broke off: {error}") from error

    def events(self, path: str, **parameters: Any) -> Iterator[tuple[str, Any]]:
        """Server-sent events up to `end`, each once, over as many connections as it takes."""
        headers: dict[str, str] = {}
        while True:
            response = self._send(
                "GET", path, _RECONNECT_TIMEOUT, stream=True, params=_without_none(parameters), headers=headers
            )
            with closing(response), suppress(httpx.RequestError):
                if not response.headers.get("Content-Type", "").startswith("text/event-stream"):
                    raise SlipwayError(f"{self.url} does not answer as Slipway does. Check the address.")
                for event in EventSource(response).iter_sse():
                    if event.event == "end":
                        return
                    if event.data:  # httpx-sse reports a keep-alive comment as an empty event
                        headers["Last-Event-ID"] = event.id
                        yield event.event, event.json()
            time.sleep(0.5)

    def socket(self, path: str, **parameters: Any) -> AbstractAsyncContextManager["Socket"]:
        """Not tried again, since a command is not safe to repeat."""
        from slipway.sockets import open_socket  # noqa: PLC0415 (slow to load)

        url = self._http.build_request("GET", path, params=_without_none(parameters)).url
        headers = {"Authorization": self._http.headers["Authorization"]}
        return open_socket(url, headers, trust_env=self._http.trust_env, error_from=self._error_from)

    def _send(self, method: str, path: str, retry_timeout: float, *, stream: bool, **options: Any) -> httpx.Response:
        began, pause, was_busy = time.monotonic(), 0.2, False
        while True:
            failure: SlipwayError
            is_busy = False
            try:
                response = self._http.send(self._http.build_request(method, path, **options), stream=stream)
                self._has_connected = True
                if response.is_success:
                    return response
                failure, asked = self._error_from(response), response.headers.get("Retry-After", "")
                if response.status_code not in RETRYABLE:
                    raise failure
                pause = max(pause, int(asked) if asked.isdecimal() else 0)
                is_busy = response.status_code == 429 and asked.isdecimal()
            except httpx.RequestError as error:
                self._has_connected |= not isinstance(error, httpx.ConnectError | httpx.ConnectTimeout)
                failure = Unreachable(f"{self.url} does not answer: {str(error) or type(error).__name__}")
            timeout = retry_timeout if self._has_connected else _FIRST_CONTACT_TIMEOUT
            if time.monotonic() + pause - began > timeout * (_BUSY_FACTOR if is_busy else 1):
                raise failure
            if is_busy and not was_busy:
                log.info("Waiting for a turn. %s", failure)
            was_busy = is_busy
            time.sleep(pause * random.uniform(1, 1.25))
            pause = min(pause * 2, 5)

    def _error_from(self, response: httpx.Response) -> SlipwayError:
        with closing(response):
            response.read()
        try:
            problems = [Problem(error["path"], error["message"]) for error in response.json()["errors"]]
        except (ValueError, KeyError, TypeError):
            moved = f", pointing to {response.headers['Location']}" if response.has_redirect_location else ""
            message = f"{self.url} answered {response.status_code} {response.reason_phrase}{moved}."
            if response.status_code in RETRYABLE:
                return Unreachable(message)
            problems = [Problem("", f"{message} Check the address.")]
        return Refused(problems, response.status_code)


def _without_none(parameters: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in parameters.items() if value is not None}
