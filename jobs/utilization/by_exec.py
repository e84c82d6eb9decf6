"""Measures pods by running probe.sh in them, within limits that no job can raise."""

import asyncio
import time
from collections.abc import Iterable, Sequence
from contextlib import aclosing
from datetime import timedelta
from importlib.resources import files
from typing import TypeVar

from jobs.kube import bridge
from jobs.kube.client import Api, collection
from jobs.kube.errors import ClusterError, Refused
from jobs.kube.exec import CommandFailed, run_command
from jobs.utilization import probe_output
from jobs.utilization.measurements import Measurement, Pod
from jobs.workloads import CONTAINER
from slipway.slowdown import stretched
from slipway.text import clip

T = TypeVar("T")

EXECS_PER_MINUTE = 120  # on one cluster
MOST_AT_ONCE = 8
TIMEOUT_SECONDS = stretched(10)
_MOST_BYTES = 16_384
_PROBE = files("jobs.utilization").joinpath("probe.sh").read_text()


def take_turns(queues: Iterable[Sequence[T]], interval: timedelta) -> list[T]:
    """As many as one interval allows: the first of each queue, then the second. So no large gang crowds others out."""
    turns = sorted((turn for queue in queues for turn in enumerate(queue)), key=lambda turn: turn[0])
    return [item for _, item in turns[: int(EXECS_PER_MINUTE * (interval / timedelta(minutes=1)))]]


def measure(api: Api, pods: Iterable[Pod], timeout: float = TIMEOUT_SECONDS) -> dict[Pod, Measurement]:
    """Ends within three timeouts. Pods whose turn has not come by then are left out."""
    waiting, measured, last_start = iter(pods), {}, time.monotonic() + 2 * timeout

    async def work() -> None:
        while time.monotonic() < last_start and (pod := next(waiting, None)):
            measured[pod] = await _measure(api, pod, timeout)

    async def work_together() -> None:
        await asyncio.gather(*(work() for _ in range(MOST_AT_ONCE)))

    bridge.run(work_together())
    return measured


async def _measure(api: Api, pod: Pod, timeout: float) -> Measurement:
    path, output = f"{collection('v1', 'Pod', pod.namespace)}/{pod.name}", b""
    command = ["/bin/sh", "-c", _PROBE, "slipway-probe", str(pod.gpus)]
    try:
        async with asyncio.timeout(timeout), aclosing(run_command(api.transport, path, CONTAINER, command)) as pieces:
            async for piece in pieces:
                if len(output := output + piece) > _MOST_BYTES:
                    return _failed("The container printed far more than nvidia-smi does.")
    except TimeoutError:
        return _failed(f"The container did not answer within {timeout:g} s.")
    except (CommandFailed, Refused) as error:
        return _failed(f"Slipway could not run /bin/sh in the container: {clip(str(error), 200)}")
    except ClusterError:  # its text may name the cluster's addresses
        return Measurement(problem="The cluster does not answer.")
    return probe_output.read(output.decode(errors="replace"), pod)


def _failed(problem: str) -> Measurement:
    return Measurement(problem=problem, exec_failed=True)
