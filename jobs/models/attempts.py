from datetime import timedelta

from django.db import models
from django.db.models import Q
from django.utils import timezone

from jobs.models.clusters import Pool
from jobs.models.fields import EncryptedTextField, choices
from jobs.models.jobs import Job
from quotas.models import Allocation
from slipway.states import Cause, HoldKind, ReplicaState, State, Yield


class AttemptQuerySet(models.QuerySet["Attempt"]):
    def with_pool(self) -> "AttemptQuerySet":
        """And its cluster, without the credential, which would be decrypted for each row."""
        return self.select_related("pool__cluster").defer("pool__cluster__kubeconfig")

    def with_charges(self) -> "AttemptQuerySet":
        return self.select_related("allocation").prefetch_related("allocation__charges")


class Attempt(models.Model):
    job = models.ForeignKey(Job, models.CASCADE, related_name="attempts", db_index=False)
    number = models.PositiveIntegerField()
    pool = models.ForeignKey(Pool, models.PROTECT, related_name="attempts")
    zone = models.CharField(max_length=63, blank=True)
    allocation = models.OneToOneField(Allocation, models.PROTECT, null=True, related_name="attempt")
    # [{"pool": "cloud/a100", "chosen": false, "message": "..."}]: why this pool, and why not each other one.
    placement_notes = models.JSONField(default=list)
    # [{"level": "rack", "domains": 2}]: how far its replicas were spread when it began to run, narrowest level first.
    spread = models.JSONField(db_default=[], default=list)
    over_limit = models.BooleanField(db_default=False, default=False)  # its charge passed a limit at its admission
    yields_to = models.JSONField(db_default=[], default=list)  # the ids of the waiting jobs in whose room it runs

    state = models.CharField(max_length=10, choices=choices(State))  # one of states.ACTIVE; stays when it ends
    cause = models.CharField(max_length=20, choices=choices(Cause), blank=True)
    message = models.TextField(blank=True)
    culprit = models.CharField(max_length=30, blank=True)  # the replica that failed first
    is_cause_final = models.BooleanField(db_default=False, default=False)  # its replicas have been kept for a while
    abandoned = models.BooleanField(default=False)  # its pods were not seen to end, and may still be running
    masks = EncryptedTextField(blank=True)  # while it is open: a JSON list of the secrets that its pods were given
    warnings = models.JSONField(default=list)  # the codes of the warnings given, so that each is given once

    created_at = models.DateTimeField(default=timezone.now)
    starting_at = models.DateTimeField(null=True)
    dry_run_at = models.DateTimeField(null=True)  # its cluster admitted it in a dry run
    launched_at = models.DateTimeField(null=True)  # its Kubernetes Jobs were resumed
    code_sent_at = models.DateTimeField(null=True)  # of code too large for ConfigMaps, to its first replica
    barrier_lifted_at = models.DateTimeField(null=True)  # every replica of the gang was ready to start
    running_at = models.DateTimeField(null=True)
    deadline_at = models.DateTimeField(null=True)  # the end of its max_runtime, as its Kubernetes Jobs know it
    stopping_at = models.DateTimeField(null=True)
    replicas_kept_until = models.DateTimeField(null=True)  # by keep_on_failure; it moves up if they are let go early
    released_at = models.DateTimeField(null=True)  # no pod is alive or can come: its capacity and quota are free
    ended_at = models.DateTimeField(null=True)  # its objects are gone too

    # Written by jobs.goodput, once a later attempt has printed the step at which it goes on.
    is_compared = models.BooleanField(db_default=False, default=False)
    kept_until = models.DateTimeField(null=True)  # its work after this was lost; none if that is unknown

    next_check_at = models.DateTimeField(default=timezone.now)
    busy_until = models.DateTimeField(null=True)
    # While it scales or starts: when it was last reconciled, and the time without that, which no deadline counts.
    checked_at = models.DateTimeField(null=True)
    unattended = models.DurationField(default=timedelta(0))

    objects = AttemptQuerySet.as_manager()

    class Meta:
        ordering = ["number"]
        indexes = [models.Index(fields=["next_check_at"], condition=Q(ended_at=None), name="open_attempts")]
        constraints = [
            models.UniqueConstraint(fields=["job", "number"], name="one_attempt_number"),
            models.UniqueConstraint(fields=["job"], condition=Q(ended_at=None), name="one_open_attempt"),
        ]

    def __str__(self) -> str:
        return f"{self.job_id}, attempt {self.number}"

    @property
    def yields(self) -> Yield | None:
        no_gpus = not self.job.gpus and self.pool.node_gpus > 0
        return Yield.of(over_limit=self.over_limit, no_gpus=no_gpus, reserved=bool(self.yields_to))

    @property
    def is_kept(self) -> bool:
        """It has failed, and its replicas stay so that its owner can look at them."""
        return bool(self.replicas_kept_until and self.replicas_kept_until > timezone.now() and not self.ended_at)

    @property
    def is_stale(self) -> bool:
        """Its cluster does not answer, so this is what was last seen."""
        return not (self.ended_at or self.pool.cluster.is_reachable())


class Replica(models.Model):
    attempt = models.ForeignKey(Attempt, models.CASCADE, related_name="replicas", db_index=False)
    role = models.CharField(max_length=10)
    index = models.PositiveIntegerField()
    gpus = models.PositiveIntegerField()
    charged_gpus = models.PositiveIntegerField(null=True)  # with those that it leaves unusable; null means `gpus`
    cpu = models.PositiveIntegerField()  # millicores
    memory = models.PositiveBigIntegerField()  # bytes
    node = models.CharField(max_length=253, blank=True)  # the planned one, until a binding is seen

    state = models.CharField(max_length=10, choices=choices(ReplicaState), default=ReplicaState.PLANNED.value)
    pod_name = models.CharField(max_length=253, blank=True)
    pod_uid = models.CharField(max_length=40, blank=True)
    image_digest = models.CharField(max_length=71, blank=True, default="", db_default="")
    alive = models.BooleanField(default=False)  # its pod holds resources, or is about to
    reason = models.CharField(max_length=100, blank=True)  # Kubernetes' word, such as OOMKilled
    message = models.TextField(blank=True)
    exit_code = models.IntegerField(null=True)
    lingers = models.BooleanField(db_default=False, default=False)  # its program failed, and its container ran on
    pinned_at = models.DateTimeField(null=True)  # its pod's scheduling gate was lifted
    synced_at = models.DateTimeField(null=True)  # its kubelet was last asked to look at its pod
    bound_at = models.DateTimeField(null=True)  # when its pod got its node, by the cluster's clock
    started_at = models.DateTimeField(null=True)
    finished_at = models.DateTimeField(null=True)

    log_open = models.BooleanField(default=False)  # it has started, and its log has not been read to the end
    log_cursor = models.JSONField(default=dict)
    log_bytes = models.PositiveBigIntegerField(default=0)
    log_pending = EncryptedTextField(blank=True, db_default="")  # JSON: unfinished lines, before secrets are masked
    unfinished = models.TextField(blank=True, db_default="")  # those lines as they are shown, such as a progress bar
    printed_at = models.DateTimeField(null=True)
    nan_line = models.TextField(blank=True, db_default="")  # the first in which it printed a loss of NaN

    class Meta:
        ordering = ["role", "index"]
        indexes = [models.Index(fields=["id"], condition=Q(log_open=True), name="open_logs")]
        constraints = [models.UniqueConstraint(fields=["attempt", "role", "index"], name="one_replica")]

    def __str__(self) -> str:
        return self.name

    @property
    def name(self) -> str:
        return f"{self.role}-{self.index}"

    @property
    def is_enterable(self) -> bool:
        """Whether its container runs."""
        return self.state == ReplicaState.RUNNING or (self.lingers and self.alive)


class LogChunk(models.Model):
    """Whole lines of one replica's log. One thread stores all of an attempt's, so its ids rise in commit order."""

    replica = models.ForeignKey(Replica, models.CASCADE, related_name="chunks", db_index=False)
    offset = models.PositiveBigIntegerField()  # bytes that the replica printed before it
    text = models.TextField()
    # The text with every redraw of its progress bars, until curves have been read from it. `text` can then be empty.
    raw_text = models.TextField(blank=True, db_default="")
    times = models.BinaryField(db_default=b"")  # of its lines: nanoseconds as little-endian int64, or none if unknown
    is_parsed = models.BooleanField(default=False, db_default=True)  # for curves; the first release did so as it stored
    # Where `text` and `times` are, and the text's size, once jobs.logs.archive has moved them.
    blob = models.ForeignKey("Blob", models.PROTECT, null=True, related_name="log_chunks", db_index=False)
    archived_size = models.PositiveIntegerField(null=True)

    class Meta:
        ordering = ["id"]
        indexes = [
            models.Index(fields=["replica", "id"]),
            models.Index(fields=["replica", "id"], condition=Q(is_parsed=False), name="unparsed_chunks"),
            models.Index(fields=["blob"], condition=Q(blob__isnull=False), name="archived_chunks"),
        ]

    def __str__(self) -> str:
        return f"{self.replica}, from byte {self.offset}"


class MetricPoint(models.Model):
    replica = models.ForeignKey(Replica, models.CASCADE, related_name="points", db_index=False)
    name = models.CharField(max_length=100)
    step = models.FloatField()
    value = models.FloatField()  # NaN and infinities too

    class Meta:
        constraints = [models.UniqueConstraint(fields=["replica", "name", "step"], name="one_point")]

    def __str__(self) -> str:
        return f"{self.name} = {self.value}"


class Hold(models.Model):
    """Capacity and quota kept for one job, so that what was freed for it goes to no other."""

    job = models.OneToOneField(Job, models.CASCADE, related_name="hold")
    kind = models.CharField(max_length=12, choices=choices(HoldKind))
    pool = models.ForeignKey(Pool, models.CASCADE, related_name="holds")
    nodes = models.JSONField(default=list)  # one name per replica; empty where the node is yet to come
    start_by = models.DateTimeField(null=True)
    expires_at = models.DateTimeField(null=True)  # of a recovery, and of a resize that waits for nodes
    in_lent_room = models.BooleanField(db_default=False, default=False)  # its job will yield to the pool's reservation

    def __str__(self) -> str:
        return f"{self.kind} for {self.job_id}"
