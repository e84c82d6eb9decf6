"""Which tabs a job's pages offer. Each tab's address answers even while its tab is left out."""

from typing import NamedTuple

from django.urls import reverse

from jobs.models import Job, StackDump
from quotas.models import Viewer


class Tab(NamedTuple):
    label: str
    url: str
    is_current: bool


def tabs(job: Job, viewer: Viewer, path: str, *, has_enterable: bool, may_change: bool) -> list[Tab]:
    """Those that have something to show to this viewer, and the one that is open at `path`."""
    may_enter = has_enterable and (viewer.pk == job.owner_id or viewer.is_superuser)
    has_stacks = (has_enterable and may_change) or StackDump.objects.filter(attempt__job=job).exists()
    rows = [
        ("Log and curves", "job", True),
        ("Utilisation", "job_utilization", any(attempt.running_at for attempt in job.attempts.all())),
        ("Outputs", "job_outputs", job.output_volume_id and job.attempt_count),
        ("Terminal", "job_terminal", may_enter),
        ("Ports", "job_ports", may_enter),
        ("Stacks", "job_stacks", has_stacks),
        ("Attempts", "job_attempts", True),
        ("Spec", "job_spec", True),
        ("Code", "job_code", job.bundle_id or job.files_removed_at or job.spec.get("code")),
    ]
    linked = [(label, reverse(route, args=[job.pk]), is_offered) for label, route, is_offered in rows]
    return [Tab(label, url, url == path) for label, url, is_offered in linked if is_offered or url == path]
