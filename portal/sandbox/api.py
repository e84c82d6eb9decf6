"""A sandbox cluster's API, with admin rights."""

import ssl
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import httpx

from slipway.slowdown import stretched

Object = dict[str, Any]


class Api:
    def __init__(self, url: str, credentials: Path) -> None:
        tls = ssl.create_default_context(cafile=credentials / "ca.pem")
        tls.load_cert_chain(credentials / "admin.pem")
        self._client = httpx.Client(base_url=url, verify=tls, trust_env=False, timeout=stretched(30))

    def get(self, path: str) -> Object:
        return self._send("GET", path)

    def items(self, path: str) -> list[Object]:
        return list(self.get(path)["items"])

    def changes(self, path: str) -> Iterator[str]:
        """A line for each object that is there, and then for each change, for 20 seconds."""
        with self._client.stream("GET", path, params={"watch": 1, "resourceVersion": 0, "timeoutSeconds": 20}) as watch:
            yield from watch.raise_for_status().iter_lines()

    def create(self, path: str, body: Object) -> Object:
        return self._send("POST", path, json=body)

    def patch(self, path: str, body: Object) -> Object:
        return self._send("PATCH", path, json=body, headers={"Content-Type": "application/merge-patch+json"})

    def delete(self, path: str) -> None:
        response = self._client.delete(path)
        if response.status_code != 404:
            response.raise_for_status()

    def close(self) -> None:
        self._client.close()

    def _send(self, method: str, path: str, **options: Any) -> Object:
        response = self._client.request(method, path, **options)
        if response.is_error:
            raise httpx.HTTPStatusError(
                f"{method} {path}: {response.text}", request=response.request, response=response
            )
        return dict(response.json())


def name_of(resource: Object) -> str:
    return str(resource["metadata"]["name"])


def annotations_of(resource: Object) -> dict[str, str]:
    return dict(resource["metadata"].get("annotations", {}))


def is_ready(node: Object) -> bool:
    conditions = node["status"].get("conditions", [])
    return any(condition["type"] == "Ready" and condition["status"] == "True" for condition in conditions)
