"""List once, then watch. A broken watch resumes from its last version, and lists again only if that has expired."""

import json
import random
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from threading import Event
from typing import Generic, TypeVar

from jobs.kube.client import Api, Object
from jobs.kube.errors import ClusterError, Refused, Throttled, Unreachable
from slipway.slowdown import stretched

T = TypeVar("T")

NODES, PODS = "/api/v1/nodes", "/api/v1/pods"
# The server ends each watch after this long, so a connection that stays silent for longer is dead.
WATCH_SECONDS = 15
_MAX_BACK_OFF = 8  # seconds; it bounds how late a cluster's return is noticed


@dataclass(frozen=True)
class Listed(Generic[T]):
    """Everything that exists. What is not in it is gone."""

    items: list[T]


@dataclass(frozen=True)
class Changed(Generic[T]):
    item: T
    deleted: bool


@dataclass(frozen=True)
class Health:
    error: str = ""


def watch(
    api: Api, path: str, read: Callable[[Object], T], stop: Event, seconds: int = WATCH_SECONDS
) -> Iterator[Listed[T] | Changed[T] | Health]:
    """`read` turns each object into the little that is kept of it. A change that leaves this the same is dropped."""
    version, interrupted, failures = "", False, 0
    last: dict[str, T] = {}  # by UID, since the last list
    while not stop.is_set():
        retry_after = 0.0
        try:
            if interrupted and version and _was_restored(api, path, version):
                version = ""
            if not version:
                listed, version = list_all(api, path, read)
                last.clear()
                yield listed
            interrupted, began = False, time.monotonic()
            query = {"resourceVersion": version, "timeoutSeconds": seconds, "allowWatchBookmarks": "true"}
            with closing(api.lines(path, timeout=seconds + stretched(seconds / 3), watch="true", **query)) as lines:
                yield Health()
                for kind, body in map(parse_line, lines):
                    if stop.is_set():
                        return
                    version, failures = body["metadata"]["resourceVersion"], 0
                    if change := _change(kind, body, read, last):
                        yield change
            if time.monotonic() - began >= 1:  # a server that ends each watch at once is not asked in a tight loop
                failures = 0
                continue
        except Throttled as error:
            retry_after = error.retry_after
            yield Health(str(error))
        except ClusterError as error:
            if isinstance(error, Refused) and error.status == 410:
                version = ""
            else:
                interrupted = True
                yield Health(str(error))
        stop.wait(max(retry_after, _back_off(failures)))
        failures += 1


def _change(kind: str, body: Object, read: Callable[[Object], T], last: dict[str, T]) -> Changed[T] | None:
    if kind == "BOOKMARK":
        return None
    uid, item = body["metadata"]["uid"], read(body)
    if kind == "DELETED":
        last.pop(uid, None)
    elif last.get(uid) == item:
        return None
    else:
        last[uid] = item
    return Changed(item, deleted=kind == "DELETED")


def _back_off(failures: int) -> float:
    return min(2.0 ** min(failures - 1, 10), _MAX_BACK_OFF) * random.uniform(0.5, 1)


def _was_restored(api: Api, path: str, version: str) -> bool:
    """A cluster restored from a backup counts from an earlier version, and a watch from ours would just stay silent."""
    current = api.get(path, limit=1)["metadata"]["resourceVersion"]
    return bool(current.isdecimal() and version.isdecimal() and int(current) < int(version))


def list_all(api: Api, path: str, read: Callable[[Object], T]) -> tuple[Listed[T], str]:
    items: list[T] = []
    for page in api.pages(path):
        items.extend(map(read, page["items"] or ()))
    return Listed(items), page["metadata"]["resourceVersion"]


def parse_line(line: bytes) -> tuple[str, Object]:
    try:
        event = json.loads(line)
    except ValueError:
        raise Unreachable("The watch broke off.") from None
    if event["type"] == "ERROR":
        raise Refused(event["object"].get("code", 500), event["object"].get("message", "The watch failed."))
    return event["type"], event["object"]
