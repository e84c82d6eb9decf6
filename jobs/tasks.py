"""Celery's entry points. A message carries no work, only the hint that the database holds some."""

from celery import shared_task
from django.core.management import call_command
from django.utils import timezone

from jobs import notifications
from jobs.accounting import totals
from jobs.clusters import scaling
from jobs.coordination import wakeups
from jobs.event_files import polling
from jobs.lifecycle import refusals
from jobs.metrics import consumer
from jobs.metrics import expiry as curve_expiry
from jobs.models import Cluster, Installation
from jobs.preflight import running as preflights
from jobs.reconciler import dispatch, maintenance, sampling
from jobs.storage import retention
from jobs.sweeps import advancing
from jobs.tensorboard import opening as tensorboards
from quotas import budgets, lost_access


@shared_task
def schedule() -> None:
    """Only processes of an earlier release send this."""
    wakeups.schedule()


@shared_task
def advance(cluster_id: int) -> None:
    dispatch.reconcile_due(cluster_id)


@shared_task
def scale(pool_id: int) -> None:
    scaling.scale(pool_id)


@shared_task
def sweep_cluster(cluster_id: int) -> None:
    maintenance.maintain(cluster_id)


@shared_task
def sample(cluster_id: int) -> None:
    sampling.sample(cluster_id)


@shared_task
def advance_preflight(preflight_id: int) -> None:
    preflights.advance(preflight_id)


@shared_task
def advance_sweeps() -> None:
    advancing.advance_due()


@shared_task
def read_event_files(cluster_id: int) -> None:
    polling.read_due(cluster_id)


@shared_task
def parse_logs() -> None:
    consumer.parse_due()


@shared_task
def notify() -> None:
    notifications.send_due()


@shared_task
def tick() -> None:
    """Repeats every wake-up that may have been lost. The scheduler has a timer of its own."""
    if not Installation.claim_tick(timezone.now()):
        return
    dispatch.wake_clusters()
    scaling.wake_pools(only_unsettled=True)
    preflights.wake()
    polling.wake_clusters()
    sampling.wake()
    consumer.wake()


@shared_task
def sweep() -> None:
    scaling.wake_pools(only_unsettled=False)
    for cluster_id in Cluster.objects.values_list("pk", flat=True):
        wakeups.sweep(cluster_id)
    refusals.forget_outdated()
    wakeups.notify()
    budgets.send_warnings(timezone.now())
    lost_access.send_due(timezone.now())


@shared_task
def sum_totals() -> None:
    totals.catch_up(timezone.now(), seconds=30)


@shared_task
def expire() -> None:
    call_command("clearsessions")
    tensorboards.expire()
    retention.expire()
    curve_expiry.expire()
