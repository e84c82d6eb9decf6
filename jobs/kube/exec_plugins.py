"""Runs a kubeconfig's exec plugin. The kubernetes package only logs that one has failed, and waits for it for ever."""

import base64
import json
import os
import subprocess
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from jobs.kube.errors import Unreachable
from slipway.slowdown import stretched

TIMEOUT = stretched(60)
_CLUSTER_EXTENSION = "client.authentication.k8s.io/exec"


@dataclass(frozen=True)
class Credential:
    user: dict[str, str] = field(repr=False)  # as a kubeconfig's user would hold it
    expires_at: datetime | None


def run(plugin: dict[str, Any], cluster: dict[str, Any], folder: Path, timeout: float = TIMEOUT) -> Credential:
    """`folder` is the kubeconfig's. Errors never quote the plugin's standard output, which may hold a credential."""
    subject = f"The kubeconfig's exec plugin {plugin['command']}"
    variables = {each["name"]: each["value"] for each in plugin.get("env") or ()}
    try:
        done = subprocess.run(
            [plugin["command"], *(plugin.get("args") or ())],
            env={**os.environ, **variables, "KUBERNETES_EXEC_INFO": json.dumps(_request(plugin, cluster))},
            cwd=folder,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=timeout,
        )
    except FileNotFoundError:
        raise Unreachable(f"{subject} is not installed where Slipway runs. Every process needs it.") from None
    except OSError as error:
        raise Unreachable(f"{subject} cannot be run: {error.strerror}.") from None
    except subprocess.TimeoutExpired:
        raise Unreachable(f"{subject} did not answer in {timeout:g} s. It must not ask anyone to sign in.") from None
    if done.returncode:
        cause = done.stderr.decode(errors="replace").replace("\0", "").strip()[-500:]
        raise Unreachable(f"{subject} ended with exit code {done.returncode}. {cause}".strip())
    try:
        return _read_status(json.loads(done.stdout)["status"])
    except (ValueError, LookupError, TypeError, AttributeError):
        raise Unreachable(f"{subject} printed no ExecCredential with a token or a client certificate.") from None


def _request(plugin: dict[str, Any], cluster: dict[str, Any]) -> dict[str, Any]:
    spec: dict[str, Any] = {"interactive": False}
    if plugin.get("provideClusterInfo"):
        extensions = {each["name"]: each["extension"] for each in cluster.get("extensions") or ()}
        spec["cluster"] = {key: value for key, value in cluster.items() if key != "extensions"}
        if _CLUSTER_EXTENSION in extensions:
            spec["cluster"]["config"] = extensions[_CLUSTER_EXTENSION]
    return {"apiVersion": plugin["apiVersion"], "kind": "ExecCredential", "spec": spec}


def _read_status(status: dict[str, str]) -> Credential:
    user = {"token": status["token"].strip()} if status.get("token") else {}
    if status.get("clientCertificateData") or not user:
        for part in ("Certificate", "Key"):
            user[f"client-{part.lower()}-data"] = base64.b64encode(status[f"client{part}Data"].encode()).decode()
    expiry = status.get("expirationTimestamp")
    return Credential(user, datetime.fromisoformat(expiry).astimezone(UTC) if expiry else None)
