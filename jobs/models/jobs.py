from datetime import timedelta
from decimal import Decimal
from typing import Any, Self

from django.conf import settings
from django.contrib.postgres.fields import ArrayField
from django.contrib.postgres.indexes import GinIndex, OpClass
from django.core.exceptions import PermissionDenied
from django.db import models
from django.db.models import Q
from django.db.models.functions import Now, Upper
from django.urls import reverse
from django.utils import timezone

from jobs.models.fields import choices, short_id
from jobs.models.storage import Volume
from quotas.models import Allocation, Team, Viewer
from slipway.slowdown import stretched
from slipway.states import FINAL, UNFINISHED, State

_LAST_READ_WAIT = stretched(timedelta(minutes=2))


class Bundle(models.Model):
    """A job's files as one archive, shared by all jobs with the same files."""

    digest = models.CharField(primary_key=True, max_length=64)
    archive = models.BinaryField()
    used_at = models.DateTimeField(db_default=Now())  # when it was last submitted

    def __str__(self) -> str:
        return self.digest


class Owned:
    """A job or a sweep: its whole team sees it, and its owner and the team's leads may change it."""

    team: Any
    owner: Any
    team_id: int
    owner_id: int

    def may_be_changed_by(self, user: Viewer) -> bool:
        return user.pk == self.owner_id or Team.objects.led_by(user).filter(pk=self.team_id).exists()

    def changeable_by(self, user: Viewer) -> Self:
        if not self.may_be_changed_by(user):
            kind = type(self).__name__.lower()
            raise PermissionDenied(f"Only {self.owner} or a lead of {self.team} can change this {kind}.")
        return self


class Sweep(Owned, models.Model):
    id = models.CharField(primary_key=True, max_length=12, default=short_id, editable=False)
    team = models.ForeignKey(Team, models.PROTECT, related_name="sweeps")
    owner = models.ForeignKey(settings.AUTH_USER_MODEL, models.PROTECT, related_name="+")
    name = models.CharField(max_length=200)
    parameters = models.JSONField(default=list)  # the names of the variables that differ between its jobs
    max_parallel = models.PositiveIntegerField(null=True)
    metric = models.CharField(max_length=100, blank=True)
    goal = models.CharField(max_length=3, choices=[("min", "min"), ("max", "max")], default="min")
    rank_by = models.CharField(max_length=4, default="last", db_default="last")  # or best
    early_stop = models.JSONField(null=True)  # as in the request
    judge_after = models.DateTimeField(null=True)  # a sweep with long curves is judged less often
    idempotency_key = models.CharField(max_length=200, blank=True)
    created_at = models.DateTimeField(default=timezone.now)

    # Of a sweep that draws its values.
    search = models.CharField(max_length=6, blank=True, default="", db_default="")  # random or bayes
    space = models.JSONField(null=True)  # the request's `random`
    count = models.PositiveIntegerField(null=True)
    seed = models.PositiveIntegerField(null=True)
    to_create = models.PositiveIntegerField(default=0, db_default=0)  # jobs that a Bayesian search has yet to create
    note = models.TextField(blank=True, default="", db_default="")  # why it waits to create them, or has given up

    class Meta:
        indexes = [models.Index(fields=["to_create"], condition=Q(to_create__gt=0), name="searching_sweeps")]
        constraints = [
            models.UniqueConstraint(
                fields=["owner", "idempotency_key"], condition=~Q(idempotency_key=""), name="one_sweep_per_key"
            )
        ]

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return reverse("sweep", args=[self.pk])


class Template(models.Model):
    """A spec that a team saved to start from."""

    team = models.ForeignKey(Team, models.CASCADE, related_name="templates")
    name = models.CharField(max_length=200)
    spec = models.JSONField()
    bundle = models.ForeignKey(Bundle, models.PROTECT, null=True, related_name="templates")

    class Meta:
        ordering = ["name"]
        constraints = [models.UniqueConstraint(fields=["team", "name"], name="one_template_name")]

    def __str__(self) -> str:
        return self.name


class JobQuerySet(models.QuerySet["Job"]):
    def visible_to(self, user: Viewer) -> "JobQuerySet":
        if user.is_superuser:
            return self.all()
        # Ids, not a join: with them PostgreSQL reads the newest jobs straight from the team's index.
        return self.filter(team__in=list(Team.objects.joined_by(user).values_list("pk", flat=True)))

    def unfinished(self) -> "JobQuerySet":
        return self.filter(state__in=UNFINISHED)

    def awaiting_results(self) -> "JobQuerySet":
        """Those too that have just ended, and whose event files have yet to be read for the last time."""
        unread = Q(event_cursor__due_at__isnull=False, finished_at__gt=timezone.now() - _LAST_READ_WAIT)
        return self.filter(Q(state__in=UNFINISHED) | unread)


class Job(Owned, models.Model):
    id = models.CharField(primary_key=True, max_length=12, default=short_id, editable=False)
    team = models.ForeignKey(Team, models.PROTECT, related_name="jobs", db_index=False)
    owner = models.ForeignKey(settings.AUTH_USER_MODEL, models.PROTECT, related_name="jobs", db_index=False)
    name = models.CharField(max_length=200)
    spec = models.JSONField()  # without its files, which are in the bundle
    original_spec = models.JSONField(null=True)  # kept once the job has been changed
    tags = ArrayField(models.TextField(), default=list, db_default=[])  # the spec's, for an index
    spec_version = models.PositiveSmallIntegerField(default=1)
    bundle = models.ForeignKey(Bundle, models.PROTECT, null=True, related_name="jobs")
    demand = models.JSONField(default=dict)  # what the planner needs of the spec, so that a pass parses none
    gpus = models.PositiveIntegerField()
    max_runtime = models.DurationField(null=True)  # the spec's, or else the team's when it was submitted
    sweep = models.ForeignKey(Sweep, models.PROTECT, null=True, related_name="jobs")
    output_volume = models.ForeignKey(Volume, models.PROTECT, null=True, related_name="jobs")
    outputs_removed_at = models.DateTimeField(null=True)
    logs_archived_at = models.DateTimeField(null=True)
    logs_removed_at = models.DateTimeField(null=True)
    curves_removed_at = models.DateTimeField(null=True)  # all but their key points
    files_removed_at = models.DateTimeField(null=True)  # it had a bundle
    predates_expiry = models.BooleanField(db_default=False, default=False)  # of curves and inline files
    idempotency_key = models.CharField(max_length=200, blank=True)
    created_at = models.DateTimeField(default=timezone.now)

    # From here on, written by jobs.lifecycle alone.
    state = models.CharField(max_length=10, choices=choices(State), default=State.QUEUED.value)
    reason_code = models.CharField(max_length=30, default="submitted")
    reason_message = models.TextField(default="Waiting for the scheduler.")
    estimated_start = models.DateTimeField(null=True)
    start_is_promised = models.BooleanField(default=False)
    place = models.PositiveIntegerField(null=True)  # in line; 1 goes first
    line = models.CharField(max_length=40, db_default="", default="")  # a GPU type; empty for jobs without GPUs
    was_idle = models.BooleanField(db_default=False, default=False)  # it was preempted for that, and still waits
    not_before = models.DateTimeField(null=True)
    awaits_dependencies = models.BooleanField(db_default=False, default=False)  # it is queued, but not yet in line
    # At its time limit, or when its dependencies were met. It stands in line as if it had been submitted then.
    requeued_at = models.DateTimeField(null=True)
    workers = models.PositiveIntegerField(null=True)  # after a resize, in place of the spec's
    wanted_workers = models.PositiveIntegerField(null=True)  # a resize that waits for capacity
    cancel_requested = models.BooleanField(default=False)
    restarts = models.PositiveIntegerField(default=0)
    disruptions = models.PositiveIntegerField(default=0)  # in a row, without progress
    attempt_count = models.PositiveIntegerField(default=0)
    event_count = models.PositiveIntegerField(default=0)
    finished_at = models.DateTimeField(null=True)

    objects = JobQuerySet.as_manager()

    class Meta:
        indexes = [
            GinIndex(OpClass(Upper("name"), name="gin_trgm_ops"), name="job_name_words"),
            GinIndex(fields=["tags"], name="job_tags"),
            models.Index(fields=["-created_at"]),
            models.Index(fields=["finished_at"]),
            models.Index(fields=["team", "finished_at"], condition=Q(finished_at__isnull=False), name="finished_jobs"),
            models.Index(fields=["team", "-created_at"]),
            models.Index(fields=["owner", "-created_at"]),
            models.Index(fields=["state", "team", "-created_at"]),
        ]
        constraints = [
            models.UniqueConstraint(
                fields=["owner", "idempotency_key"], condition=~Q(idempotency_key=""), name="one_job_per_key"
            )
        ]

    def __str__(self) -> str:
        return f"{self.name} ({self.pk})"

    def get_absolute_url(self) -> str:
        return reverse("job", args=[self.pk])

    @property
    def is_finished(self) -> bool:
        return self.state in FINAL

    @property
    def submitted_spec(self) -> dict[str, Any]:
        return dict(self.original_spec or self.spec)

    @property
    def priority(self) -> str:
        return str(self.spec.get("priority", "normal"))

    @property
    def run_time(self) -> timedelta | None:
        """Of all attempts, each from when its replicas ran until it began to stop. None if it has never run."""
        now = timezone.now()
        runs = [(one.stopping_at or now) - one.running_at for one in self.attempts.all() if one.running_at]
        return sum(runs, timedelta()) if runs else None

    @property
    def is_session(self) -> bool:
        return "session" in self.spec

    @property
    def longest_runtime(self) -> timedelta | None:
        """The most that its team lets its max_runtime be."""
        caps = [self.team.longest_runtime, self.team.longest_session if self.is_session else None]
        return min(filter(None, caps), default=None)

    @property
    def gpu_hours(self) -> float:
        return sum(allocation.gpu_hours(timezone.now()) for allocation in self._allocations())

    @property
    def held_gpu_hours(self) -> float:
        return sum(allocation.held_gpu_hours(timezone.now()) for allocation in self._allocations())

    @property
    def cost(self) -> Decimal:
        return sum((allocation.cost(timezone.now()) for allocation in self._allocations()), Decimal(0))

    @property
    def age(self) -> timedelta:
        return (self.finished_at or timezone.now()) - self.created_at

    def _allocations(self) -> list[Allocation]:
        return [attempt.allocation for attempt in self.attempts.all() if attempt.allocation]


class Event(models.Model):
    job = models.ForeignKey(Job, models.CASCADE, related_name="events", db_index=False)
    number = models.PositiveIntegerField()  # per job, since global serials commit out of order
    at = models.DateTimeField(default=timezone.now)
    state = models.CharField(max_length=10, choices=choices(State))
    code = models.CharField(max_length=30)
    message = models.TextField()

    class Meta:
        ordering = ["number"]
        constraints = [models.UniqueConstraint(fields=["job", "number"], name="one_event_number")]

    def __str__(self) -> str:
        return self.message


class Notice(models.Model):
    """Something to tell a job's owner and team, stored with its event and removed once it is sent."""

    job = models.ForeignKey(Job, models.CASCADE, related_name="notices")
    subject = models.CharField(max_length=100)  # completes "Job <name> ...", as in "was preempted"
    message = models.TextField()
    mailed = models.BooleanField(default=False)
    tries = models.PositiveSmallIntegerField(default=0)
    due_at = models.DateTimeField(default=timezone.now)

    def __str__(self) -> str:
        return self.subject
