"""One watcher leads a cluster. A leader that was paused past its lease finds its writes refused."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any
from uuid import uuid4

from django.db import transaction
from django.db.models import Q
from django.db.models.functions import Now

from jobs.models import Cluster
from slipway.slowdown import stretched

LEASE_DURATION = stretched(timedelta(seconds=8))


class LeaseLost(Exception):
    pass


@dataclass(frozen=True)
class Lease:
    cluster_id: int
    holder: str

    @classmethod
    def take(cls, cluster_id: int) -> "Lease | None":
        lease = cls(cluster_id, uuid4().hex)
        free = Cluster.objects.filter(Q(lease_expires_at=None) | Q(lease_expires_at__lt=Now()), pk=cluster_id)
        with transaction.atomic():
            # A leader that froze in the middle of a write must not hold up the other clusters.
            if not free.select_for_update(no_key=True, skip_locked=True).values_list("pk"):
                return None
            free.update(lease_holder=lease.holder, lease_expires_at=Now() + LEASE_DURATION)
        return lease

    def renew(self, **fields: Any) -> None:
        if not self._update(lease_expires_at=Now() + LEASE_DURATION, **fields):
            raise LeaseLost

    @contextmanager
    def writing(self) -> Iterator[None]:
        """A transaction during which the lease cannot change hands."""
        with transaction.atomic():
            self.renew()
            yield

    def give_up(self) -> None:
        self._update(lease_holder="", lease_expires_at=None)

    def _update(self, **fields: Any) -> int:
        return Cluster.objects.filter(pk=self.cluster_id, lease_holder=self.holder).update(**fields)
