"""Reads dcgm-exporter's and cAdvisor's metrics from a Prometheus, in six queries for any number of pods."""

import asyncio
import json
import ssl
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cache
from typing import NamedTuple

import httpx

from jobs.utilization.measurements import MIB, MOST_CORES, Gpu, Measurement, Pod, of_gpus, plausible, to_bytes
from jobs.workloads import CONTAINER
from slipway.slowdown import stretched
from slipway.text import clip

TIMEOUT_SECONDS = stretched(20)  # for all queries together
_MOST_ANSWER_BYTES = 32 * MIB
_FRESH_SECONDS = 120  # Prometheus itself would repeat a series' last value for five minutes
_GPU_METRICS = {
    "percent": "DCGM_FI_DEV_GPU_UTIL",
    "engine": "DCGM_FI_PROF_GR_ENGINE_ACTIVE",
    "used": "DCGM_FI_DEV_FB_USED",
    "free": "DCGM_FI_DEV_FB_FREE",
}
# Where the scrape job has a pod and a namespace of its own, Prometheus puts exported_ before the exporter's labels.
_GPU_LABELS = "namespace, exported_namespace, pod, exported_pod, UUID, gpu, GPU_I_ID"

_Vector = list[tuple[dict[str, str], float]]


class Unavailable(Exception):
    """Its text is for admins."""


@dataclass(frozen=True)
class Server:
    url: str
    username: str = ""
    secret: str = field(default="", repr=False)  # a password with a username, and otherwise a bearer token


class Coverage(NamedTuple):
    gpus: int
    containers: int


class _Device(NamedTuple):
    uuid: str
    number: str
    mig_instance: str


def measure(
    server: Server, pods: Iterable[Pod], namespace_prefix: str, timeout: float = TIMEOUT_SECONDS
) -> dict[Pod, Measurement]:
    found = asyncio.run(_ask(server, _queries(namespace_prefix), timeout))
    devices: dict[tuple[str, str], dict[_Device, dict[str, float]]] = defaultdict(lambda: defaultdict(dict))
    for figure in _GPU_METRICS:
        for labels, value in found[figure]:
            device = _Device(*(labels.get(name, "") for name in ("UUID", "gpu", "GPU_I_ID")))
            devices[_owner(labels)][device][figure] = value
    cpu, memory = ({_owner(labels): value for labels, value in found[figure]} for figure in ("cpu", "memory"))
    measured = {}
    for pod in pods:
        key = pod.namespace, pod.name
        gpus = of_gpus([_gpu(device, figures) for device, figures in devices[key].items()], pod, "Prometheus")
        measured[pod] = replace(gpus, cpu=plausible(cpu.get(key), MOST_CORES), memory=to_bytes(memory.get(key)))
    return measured


def coverage(server: Server, timeout: float = TIMEOUT_SECONDS) -> Coverage:
    """How many GPUs and containers it has figures of, whoever uses them."""
    gpus = f"count(count by (UUID, gpu, GPU_I_ID) ({_GPU_METRICS['percent']} or {_GPU_METRICS['engine']}))"
    containers = 'count(container_memory_working_set_bytes{container!="", pod!=""})'
    found = asyncio.run(_ask(server, {"gpus": gpus, "containers": containers}, timeout))
    return Coverage(**{name: sum(int(count) for _, count in vector) for name, vector in found.items()})


def _queries(namespace_prefix: str) -> dict[str, str]:
    """`max` counts a series once, however many jobs or replicas of Prometheus scrape it."""
    ours, queries = f'=~"{namespace_prefix}-.*"', {}
    for figure, metric in _GPU_METRICS.items():
        series = " or ".join(_fresh(f"{metric}{{{label}{ours}}}") for label in ("namespace", "exported_namespace"))
        queries[figure] = f"max by ({_GPU_LABELS}) ({series})"
    main = f'{{namespace{ours}, container="{CONTAINER}"}}'
    return queries | {
        "cpu": f"max by (namespace, pod) (irate(container_cpu_usage_seconds_total{main}[{_FRESH_SECONDS}s]))",
        "memory": f"max by (namespace, pod) ({_fresh(f'container_memory_working_set_bytes{main}')})",
    }


def _fresh(selector: str) -> str:
    return f"({selector} and time() - timestamp({selector}) < {_FRESH_SECONDS})"


def _owner(labels: dict[str, str]) -> tuple[str, str]:
    namespace, pod = (labels.get(f"exported_{name}") or labels.get(name, "") for name in ("namespace", "pod"))
    return namespace, pod


def _gpu(device: _Device, figures: dict[str, float]) -> Gpu:
    # For a MIG instance, some versions of DCGM report a GPU_UTIL of 0 however hard it works.
    percent = None if device.mig_instance else plausible(figures.get("percent"), 100)
    if percent is None and (share := plausible(figures.get("engine"), 1)) is not None:
        percent = share * 100
    used, free = to_bytes(figures.get("used"), MIB), to_bytes(figures.get("free"), MIB)
    return Gpu(percent, used, None if used is None or free is None else used + free)


async def _ask(server: Server, queries: dict[str, str], timeout: float) -> dict[str, _Vector]:
    try:
        async with asyncio.timeout(timeout), _client(server) as client:
            return {name: await _query(client, query) for name, query in queries.items()}
    except TimeoutError:
        raise Unavailable(f"Prometheus did not answer within {timeout:g} s.") from None
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise Unavailable(f"Prometheus does not answer: {clip(str(error) or type(error).__name__, 200)}") from None


def _client(server: Server) -> httpx.AsyncClient:
    is_token = server.secret and not server.username
    return httpx.AsyncClient(
        base_url=server.url,
        auth=(server.username, server.secret) if server.username else None,
        headers={"Authorization": f"Bearer {server.secret}"} if is_token else {},
        verify=_tls(),
        trust_env=False,
        timeout=None,
    )


async def _query(client: httpx.AsyncClient, query: str) -> _Vector:
    body = bytearray()
    async with client.stream("GET", "api/v1/query", params={"query": query}) as response:
        async for piece in response.aiter_bytes():
            body += piece
            if len(body) > _MOST_ANSWER_BYTES:
                raise Unavailable(f"Prometheus answered with more than {_MOST_ANSWER_BYTES // MIB} MiB.")
    if response.status_code in (401, 403):
        raise Unavailable(f"Prometheus does not accept the credential ({response.status_code}).")
    if not response.is_success:
        raise Unavailable(f"Prometheus answered {response.status_code}: {clip(body.decode(errors='replace'), 200)}")
    try:
        return [(dict(each["metric"]), float(each["value"][1])) for each in json.loads(body)["data"]["result"]]
    except (ValueError, LookupError, TypeError):
        raise Unavailable("The server at this URL does not answer as Prometheus does.") from None


@cache
def _tls() -> ssl.SSLContext:
    """Kept, since loading the authorities costs more than all the queries."""
    return ssl.create_default_context()
