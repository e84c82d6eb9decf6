from datetime import datetime, timedelta
from decimal import Decimal

from django.conf import settings
from django.contrib.auth.models import AbstractUser, AnonymousUser
from django.core.exceptions import ValidationError
from django.core.validators import MinValueValidator, RegexValidator
from django.db import models
from django.db.models import F, Q

from slipway.states import IdleAction

Viewer = AbstractUser | AnonymousUser

dns_label = RegexValidator(
    r"^[a-z0-9]([a-z0-9-]*[a-z0-9])?\Z", "Use lower-case letters, digits and hyphens, with no hyphen at either end."
)


class TeamQuerySet(models.QuerySet["Team"]):
    def joined_by(self, user: Viewer) -> "TeamQuerySet":
        return self.filter(memberships__user=user.pk) if user.pk else self.none()

    def visible_to(self, user: Viewer) -> "TeamQuerySet":
        return self.all() if user.is_superuser else self.joined_by(user)

    def led_by(self, user: Viewer) -> "TeamQuerySet":
        return self.all() if user.is_superuser else self.filter(memberships__user=user.pk, memberships__is_lead=True)


class Team(models.Model):
    slug = models.CharField(
        max_length=40,
        unique=True,
        validators=[dns_label],
        help_text="Names the team's namespaces, so it never changes.",
    )
    name = models.CharField(max_length=100, blank=True)
    paused = models.BooleanField(default=False, help_text="Running jobs go on; no new attempt starts.")
    max_gpus_per_member = models.PositiveIntegerField("GPUs per member", null=True, blank=True)
    max_active_jobs = models.PositiveIntegerField("active jobs", null=True, blank=True)
    default_runtime = models.DurationField(null=True, blank=True, help_text="For jobs that set no max_runtime.")
    longest_runtime = models.DurationField(null=True, blank=True, help_text="The most that max_runtime may be.")
    max_session_gpus = models.PositiveIntegerField(
        "GPUs in sessions", null=True, blank=True, help_text="The most that all of its sessions may hold together."
    )
    longest_session = models.DurationField(null=True, blank=True, help_text="The most that a session may last.")
    idle_action = models.CharField(
        max_length=10,
        blank=True,
        db_default="",
        default="",
        choices=[
            ("", "As the installation does"),
            (IdleAction.FLAG.value, "Flag the job"),
            (IdleAction.WARN.value, "Flag it, and warn its owner"),
            (IdleAction.PREEMPT.value, "Warn, then preempt it when another job waits"),
            (IdleAction.STOP.value, "Warn, then stop it"),
        ],
    )
    idle_after = models.DurationField(
        null=True, blank=True, help_text="How long all of a job's GPUs may be idle before it is flagged."
    )
    idle_grace = models.DurationField(null=True, blank=True, help_text="The time from the warning to the action.")
    minimum_runtime = models.DurationField(
        null=True, blank=True, help_text="How long its jobs run before they may be preempted."
    )
    monthly_budget = models.DecimalField(
        max_digits=12, decimal_places=2, null=True, blank=True, validators=[MinValueValidator(Decimal(0))]
    )
    webhook_url = models.URLField(
        "webhook", max_length=500, blank=True, help_text="Slack-compatible. Told when a job ends or is preempted."
    )
    sign_in_group = models.CharField(
        max_length=200, blank=True, help_text="People in this group of the identity provider join the team."
    )

    objects = TeamQuerySet.as_manager()

    class Meta:
        ordering = ["slug"]

    def __str__(self) -> str:
        return self.slug

    def clean(self) -> None:
        if self.default_runtime and self.longest_runtime and self.default_runtime > self.longest_runtime:
            raise ValidationError({"default_runtime": "The default cannot be above the longest runtime."})

    def lead_addresses(self) -> list[str]:
        leads = self.memberships.filter(is_lead=True, user__is_active=True).exclude(user__email="")
        return list(leads.order_by("user__email").values_list("user__email", flat=True))

    def set_paused(self, paused: bool) -> None:
        """Uses save(), not update(), because its signals record the change and wake the scheduler."""
        self.paused = paused
        self.save(update_fields=["paused"])


class Membership(models.Model):
    team = models.ForeignKey(Team, models.CASCADE, related_name="memberships")
    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="memberships")
    is_lead = models.BooleanField("lead", default=False, help_text="Leads manage members and cancel any team job.")
    from_sign_in = models.BooleanField(default=False, editable=False)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["team", "user"], name="one_membership")]

    def __str__(self) -> str:
        return f"{self.user} in {self.team}"

    @property
    def version(self) -> str:
        """A form sends it back, to show that it was not stale."""
        return f"{self.pk}:{self.is_lead}"


class GpuType(models.Model):
    name = models.CharField(
        primary_key=True,
        max_length=40,
        validators=[RegexValidator(r"^[a-z0-9][a-z0-9.-]*\Z", "Use lower-case letters, digits, dots and hyphens.")],
    )

    class Meta:
        ordering = ["name"]
        verbose_name = "GPU type"

    def __str__(self) -> str:
        return self.name


class Quota(models.Model):
    team = models.ForeignKey(Team, models.CASCADE, related_name="quotas")
    gpu_type = models.ForeignKey(GpuType, models.PROTECT, verbose_name="GPU type", related_name="quotas")
    guarantee = models.PositiveIntegerField(default=0, help_text="GPUs that the team may reclaim from borrowers.")
    limit = models.PositiveIntegerField(help_text="The most GPUs that the team may hold, over all clusters.")
    monthly_gpu_hours = models.PositiveIntegerField("GPU-hours a month", null=True, blank=True)
    raised_guarantee = models.PositiveIntegerField(null=True, blank=True)
    raised_limit = models.PositiveIntegerField(null=True, blank=True)
    raised_until = models.DateTimeField(null=True, blank=True, help_text="When the raised figures end.")

    class Meta:
        ordering = ["team", "gpu_type"]
        constraints = [
            models.UniqueConstraint(fields=["team", "gpu_type"], name="one_quota"),
            models.CheckConstraint(
                condition=Q(guarantee__lte=F("limit")),
                name="guarantee_within_limit",
                violation_error_message="The guarantee cannot be above the limit.",
            ),
        ]

    def __str__(self) -> str:
        return f"{self.team}: {self.gpu_type_id}"

    def guarantee_at(self, now: datetime) -> int:
        return max(self.guarantee, self.raised_guarantee or 0) if self.is_raised(now) else self.guarantee

    def limit_at(self, now: datetime) -> int:
        return max(self.limit, self.raised_limit or 0) if self.is_raised(now) else self.limit

    def is_raised(self, now: datetime) -> bool:
        return self.raised_until is not None and now < self.raised_until


class Allocation(models.Model):
    """The quota that one attempt held, from its admission to its release. Its charges are what is billed."""

    team = models.ForeignKey(Team, models.PROTECT, related_name="allocations")
    member = models.ForeignKey(settings.AUTH_USER_MODEL, models.PROTECT, related_name="+")
    gpu_type = models.ForeignKey(GpuType, models.PROTECT, null=True, related_name="+")  # none in a pool without GPUs
    count = models.PositiveIntegerField()
    cluster = models.CharField(max_length=40)
    price = models.DecimalField(
        max_digits=10, decimal_places=4, help_text="When it started: per GPU-hour, or per node-hour without GPUs."
    )
    started_at = models.DateTimeField()
    ended_at = models.DateTimeField(null=True, blank=True)

    class Meta:
        indexes = [models.Index(fields=["team", "ended_at"]), models.Index(fields=["ended_at"])]

    def __str__(self) -> str:
        return f"{self.count} {self.gpu_type_id or 'GPUs'} for {self.team}"

    def held_gpu_hours(self, now: datetime) -> float:
        return self.count * ((self.ended_at or now) - self.started_at).total_seconds() / 3600

    def gpu_hours(self, now: datetime) -> float:
        """That are billed."""
        return self._billed_hours(now) if self.gpu_type_id else 0

    def cost(self, now: datetime) -> Decimal:
        return self.price * Decimal(self._billed_hours(now))

    def _billed_hours(self, now: datetime) -> float:
        return sum(charge.hours(self.ended_at or now) for charge in self.charges.all())


class ChargeQuerySet(models.QuerySet["Charge"]):
    def between(self, start: datetime, end: datetime) -> "ChargeQuerySet":
        # On both tables, so that PostgreSQL reads the past of neither.
        return self.filter(
            Q(ended_at=None) | Q(ended_at__gt=start),
            Q(allocation__ended_at=None) | Q(allocation__ended_at__gt=start),
            started_at__lt=end,
        )


class Charge(models.Model):
    """What one replica is billed for; see `quotas.billing`. All usage is a sum over these, so no counter can drift."""

    allocation = models.ForeignKey(Allocation, models.CASCADE, related_name="charges", db_index=False)
    replica = models.CharField(max_length=30, blank=True)  # empty for a whole attempt that was billed as it was held
    node = models.CharField(max_length=253, blank=True)
    quantity = models.FloatField(help_text="The GPUs billed or, in a pool without GPUs, the share of a node.")
    gpus = models.PositiveIntegerField("GPUs of its pod")
    started_at = models.DateTimeField()
    ended_at = models.DateTimeField(null=True, blank=True, db_index=True)  # at the latest, its allocation's end counts

    objects = ChargeQuerySet.as_manager()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["allocation", "replica"], name="one_charge")]

    def __str__(self) -> str:
        return self.replica or "All replicas"

    def hours(self, until: datetime) -> float:
        """Times its quantity."""
        length = max(min(self.ended_at or until, until) - self.started_at, timedelta(0))
        return self.quantity * length.total_seconds() / 3600


class UsageTotal(models.Model):
    """The sum of the charges of one day, of allocations that ended on one day; see `quotas.days`."""

    ended_on = models.DateField(db_index=True)
    day = models.DateField(db_index=True)
    team = models.ForeignKey(Team, models.CASCADE, related_name="+", db_index=False)
    member = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="+", db_index=False)
    gpu_type = models.ForeignKey(GpuType, models.CASCADE, null=True, related_name="+", db_index=False)
    cluster = models.CharField(max_length=40)
    price = models.DecimalField(max_digits=10, decimal_places=4)
    seconds = models.DecimalField(max_digits=30, decimal_places=12)  # times the charges' quantities

    class Meta:
        indexes = [models.Index(fields=["team", "day"], name="usage_of_team")]

    def __str__(self) -> str:
        return f"{self.team} on {self.day}"


class Watermark(models.Model):
    """The one row that says how far the daily totals reach."""

    day = models.DateField()  # they hold what ended before it
    zone = models.CharField(max_length=64, default="")

    def __str__(self) -> str:
        return f"{self.day} in {self.zone}"


class BudgetWarning(models.Model):
    """A warning that was mailed, so that it is mailed once."""

    team = models.ForeignKey(Team, models.CASCADE, related_name="+")
    gpu_type = models.ForeignKey(GpuType, models.CASCADE, null=True, related_name="+")  # none for money
    month = models.DateField()
    percent = models.PositiveSmallIntegerField()

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["team", "gpu_type", "month", "percent"], name="one_budget_warning", nulls_distinct=False
            )
        ]

    def __str__(self) -> str:
        return f"{self.team} at {self.percent}%"


class AccessLoss(models.Model):
    """Something to tell a user who lost a team, their admin rights or their account; see `quotas.lost_access`."""

    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="+")
    scope = models.CharField(max_length=40)
    message = models.TextField()
    at = models.DateTimeField(auto_now_add=True)
    mailed = models.BooleanField(default=False)

    def __str__(self) -> str:
        return self.message
