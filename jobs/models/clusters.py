from datetime import datetime, timedelta
from decimal import Decimal

from django.core.validators import MinValueValidator
from django.db import models
from django.utils import timezone

from jobs.models.fields import EncryptedTextField, short_id
from quotas.models import GpuType, Team, dns_label
from slipway.slowdown import stretched
from slipway.states import Scaler

STALE_AFTER = stretched(timedelta(seconds=20))
_SAMPLE_INTERVAL = timedelta(seconds=30)  # that of dcgm-exporter
_SAME_TICK = stretched(timedelta(seconds=1.2))  # over half of beat's interval, and well under all of it


class Installation(models.Model):
    """The one row that tells this portal's objects from another's on a shared cluster."""

    label = models.CharField(max_length=12, default=short_id)
    scheduled_at = models.DateTimeField(null=True)
    pass_duration = models.DurationField(null=True)  # of the scheduling pass that began then
    ticked_at = models.DateTimeField(null=True)
    watched_at = models.DateTimeField(null=True)

    def __str__(self) -> str:
        return self.label

    @classmethod
    def get(cls) -> "Installation":
        return cls.objects.get_or_create(pk=1)[0]

    @classmethod
    def claim_tick(cls, now: datetime) -> bool:
        """False just after another tick, so that a second copy of beat does not double the work."""
        recent = (now - _SAME_TICK, now + _SAME_TICK)
        return bool(cls.objects.filter(pk=cls.get().pk).exclude(ticked_at__range=recent).update(ticked_at=now))


class Cluster(models.Model):
    class Provider(models.TextChoices):
        ONPREM = "onprem", "Other Kubernetes"
        EKS = "eks", "Amazon EKS"
        GKE = "gke", "Google GKE"
        AKS = "aks", "Azure AKS"

    name = models.CharField(max_length=40, unique=True, validators=[dns_label])
    provider = models.CharField(max_length=10, choices=Provider, default=Provider.ONPREM)
    region = models.CharField(max_length=60, blank=True)
    kubeconfig = EncryptedTextField(blank=True)
    kubeconfig_file = models.CharField(
        max_length=200, blank=True, help_text="In place of a pasted kubeconfig: one that the operator has mounted."
    )
    open_to_all_teams = models.BooleanField(default=True, help_text="Otherwise, only to the teams allowed below.")
    profile = models.JSONField(
        default=dict, db_default={}, blank=True, help_text="Overrides of the provider's profile, for all of its pools."
    )
    draining = models.BooleanField(default=False, help_text="Running jobs go on; no new attempt is placed here.")
    start_deadline = models.DurationField(
        default=timedelta(minutes=15), help_text="How long an attempt's pods may take to run, image pull included."
    )
    node_loss_limit = models.DurationField(
        default=timedelta(minutes=5), help_text="How long a node may stay unready before its pods are given up."
    )
    sample_interval = models.DurationField(
        default=_SAMPLE_INTERVAL, db_default=_SAMPLE_INTERVAL, help_text="How often its replicas' use is measured."
    )
    sample_by_exec = models.BooleanField(
        default=True, db_default=True, help_text="Without a Prometheus, run nvidia-smi in the replicas."
    )

    sampled_at = models.DateTimeField(null=True, editable=False)
    sampling_since = models.DateTimeField(null=True, editable=False)  # it has been sampled without a break since
    sampling_error = models.TextField(blank=True, editable=False, db_default="", default="")
    written_off_at = models.DateTimeField(null=True, editable=False)
    seen_at = models.DateTimeField(null=True, editable=False)
    error = models.TextField(blank=True, editable=False)
    version = models.CharField(max_length=60, blank=True, editable=False)
    uid = models.CharField(max_length=40, blank=True, editable=False)  # of its Kubernetes; empty until that answers
    # ["job/number"]: objects with our labels, of attempts that the database lacks.
    unknown_attempts = models.JSONField(default=list, editable=False, db_column="strangers")
    lease_holder = models.CharField(max_length=40, blank=True, editable=False)
    lease_expires_at = models.DateTimeField(null=True, editable=False)

    class Meta:
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name

    @property
    def credential(self) -> tuple[str, str]:
        return self.kubeconfig, self.kubeconfig_file

    def is_reachable(self, now: datetime | None = None) -> bool:
        return self.seen_at is not None and (now or timezone.now()) - self.seen_at < STALE_AFTER


class TeamAccess(models.Model):
    cluster = models.ForeignKey(Cluster, models.CASCADE, related_name="accesses")
    team = models.ForeignKey(Team, models.CASCADE, related_name="accesses")
    allowed = models.BooleanField(default=True)
    identity = models.JSONField(
        default=dict, blank=True, help_text="Workload-identity annotations for the team's ServiceAccount."
    )

    class Meta:
        verbose_name_plural = "team access"
        constraints = [models.UniqueConstraint(fields=["cluster", "team"], name="one_access")]

    def __str__(self) -> str:
        return f"{self.team} on {self.cluster}"


class Pool(models.Model):
    """Nodes of one shape and price in one cluster."""

    SCALERS = [
        (Scaler.FIXED.value, "Fixed"),
        (Scaler.PENDING_PODS.value, "Pending pods (cluster-autoscaler, Karpenter)"),
        (Scaler.CLUSTER_API.value, "Cluster API"),
    ]

    cluster = models.ForeignKey(Cluster, models.PROTECT, related_name="pools")
    name = models.CharField(max_length=40, validators=[dns_label])
    node_selector = models.JSONField(default=dict, blank=True, help_text="The labels that select this pool's nodes.")
    gpu_type = models.ForeignKey(
        GpuType, models.PROTECT, null=True, blank=True, verbose_name="GPU type", related_name="pools"
    )
    node_gpus = models.PositiveIntegerField("GPUs per node", default=0)
    node_cpu = models.PositiveIntegerField("CPU per node")  # millicores that pods can have
    node_memory = models.PositiveBigIntegerField("memory per node")  # bytes that pods can have
    price = models.DecimalField(
        "price per GPU-hour",
        max_digits=10,
        decimal_places=4,
        default=0,
        null=True,
        blank=True,
        validators=[MinValueValidator(Decimal(0))],
        help_text="While this is empty, the pool takes no job. Enter 0 if it is free, or has no GPUs.",
    )
    node_price = models.DecimalField(
        "price per node-hour",
        max_digits=10,
        decimal_places=4,
        null=True,
        blank=True,
        validators=[MinValueValidator(Decimal(0))],
        help_text="Only for a pool without GPUs. A replica pays for its share of a node's CPU or memory.",
    )
    spot = models.BooleanField(default=False, help_text="Used only by jobs that accept spot nodes.")
    profile = models.JSONField(default=dict, blank=True, help_text="Overrides of the provider's profile.")

    scaler = models.CharField(max_length=20, choices=SCALERS, default=Scaler.FIXED.value)
    max_nodes = models.PositiveIntegerField(default=1, help_text="For a fixed pool, the nodes that it has when whole.")
    warm_nodes = models.PositiveIntegerField(default=0, help_text="Cluster API: empty nodes to keep ready.")
    idle_time = models.DurationField(
        default=timedelta(minutes=10), help_text="Cluster API: how long a node stays empty before it is removed."
    )
    scale_deadline = models.DurationField(
        default=timedelta(minutes=15), help_text="How long new nodes may take before the job moves on."
    )
    back_off = models.DurationField(
        default=timedelta(minutes=10), help_text="How long the pool does not scale up after a missed deadline."
    )
    machine_deployment = models.CharField(max_length=320, blank=True, help_text="Cluster API: namespace/name.")
    management_cluster = models.ForeignKey(
        Cluster,
        models.PROTECT,
        null=True,
        blank=True,
        related_name="managed_pools",
        help_text="Cluster API: where the MachineDeployment lives, if not in the pool's own cluster.",
    )

    wanted_nodes = models.PositiveIntegerField(default=0, editable=False)  # set by the scheduler; retiring nodes apart
    requested_nodes = models.PositiveIntegerField(null=True, editable=False)  # the size that the scaler last saw
    backed_off_until = models.DateTimeField(null=True, editable=False)
    scaler_error = models.TextField(blank=True, editable=False)

    class Meta:
        ordering = ["cluster__name", "name"]
        constraints = [models.UniqueConstraint(fields=["cluster", "name"], name="one_pool_name")]

    def __str__(self) -> str:
        return f"{self.cluster}/{self.name}"

    @property
    def unit_price(self) -> Decimal:
        """Per GPU-hour or, without GPUs, per node-hour."""
        return (self.price if self.gpu_type_id else self.node_price) or Decimal(0)

    def share_of_node(self, cpu: int, memory: int) -> float:
        return min(max(cpu / (self.node_cpu or 1), memory / (self.node_memory or 1)), 1)


class Node(models.Model):
    """A node of a pool, as the watcher saw it."""

    pool = models.ForeignKey(Pool, models.CASCADE, related_name="nodes")
    name = models.CharField(max_length=253)
    hostname = models.CharField(max_length=63)  # its kubernetes.io/hostname label, which pins a pod
    zone = models.CharField(max_length=63, blank=True)
    domains = models.JSONField(default=dict, db_default={})  # its label's value for each level of the pool's topology
    ready = models.BooleanField(default=True)
    unready_since = models.DateTimeField(null=True)
    schedulable = models.BooleanField(default=True)  # not cordoned, and no taint that the pool's pods cannot bear
    taints = models.JSONField(default=list, db_default=[])  # the keys of those that the pool's profile tolerates
    # What Slipway's pods can have: the node's allocatable amounts, less the requests of other owners' pods.
    gpus = models.IntegerField()
    cpu = models.IntegerField()
    memory = models.BigIntegerField()
    foreign_gpus = models.PositiveIntegerField(default=0)

    boot_id = models.TextField(db_default="", default="")
    rebooted_at = models.DateTimeField(null=True)  # when a new boot id was last seen
    most_gpus = models.PositiveIntegerField(db_default=0, default=0)  # that it has ever shown
    problem = models.CharField(max_length=20, db_default="", default="")  # a NodeFault.Code, while it shows one
    problem_message = models.TextField(db_default="", default="")
    health_changed_at = models.DateTimeField(null=True)  # when the problem came, changed or went

    # Set by jobs.health.quarantine.
    quarantined = models.BooleanField(db_default=False, default=False)  # it takes no work
    excused_at = models.DateTimeField(null=True)  # an admin released it

    empty_since = models.DateTimeField(null=True)  # set by the scheduler
    retiring = models.BooleanField(default=False)  # set by the scheduler, which then places nothing on it

    class Meta:
        constraints = [models.UniqueConstraint(fields=["pool", "name"], name="one_node_name")]

    def __str__(self) -> str:
        return self.name

    @property
    def open_problem(self) -> str:
        """Its problem, unless an admin has released the node in spite of it."""
        is_excused = self.excused_at and self.health_changed_at and self.excused_at >= self.health_changed_at
        return "" if is_excused else self.problem


class ScalingEvent(models.Model):
    class Code(models.TextChoices):
        RESIZED = "resized"
        BACKED_OFF = "backed_off"
        ERROR = "error"  # its message is the cluster's own, which only admins may read
        RECOVERED = "recovered"

    pool = models.ForeignKey(Pool, models.CASCADE, related_name="scaling_events")
    at = models.DateTimeField(default=timezone.now)
    code = models.CharField(max_length=20, choices=Code, db_default=Code.ERROR.value)
    message = models.TextField()

    class Meta:
        ordering = ["-at"]

    def __str__(self) -> str:
        return self.message
