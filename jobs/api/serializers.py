"""Serializers for jobs, and the fields that other serializers share."""

from functools import cache
from typing import Any

from django.conf import settings
from django.db.models import Prefetch, QuerySet, prefetch_related_objects
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers as s

from jobs.api.goodput import JobGoodputSerializer
from jobs.goodput import report
from jobs.lifecycle import failures, sessions
from jobs.logs.terminal import to_plain
from jobs.models import Attempt, Event, Job, Replica
from jobs.submission.submitting import spec_of
from slipway.units import format_duration


class Money(s.FloatField):
    def to_representation(self, value: Any) -> Any:
        return round(float(value), 4)


class Currency(s.CharField):
    def __init__(self) -> None:
        super().__init__(source="*", read_only=True, help_text="The sign to show with amounts of money.")

    def to_representation(self, value: Any) -> str:
        return str(settings.SLIPWAY_CURRENCY)


class Duration(s.CharField):
    def to_representation(self, value: Any) -> str:
        return format_duration(value)


class Seconds(s.FloatField):
    def to_representation(self, value: Any) -> Any:
        return round(value.total_seconds(), 3)


class OrNull(s.CharField):
    """The database's empty text is the API's null."""

    def __init__(self, **options: Any) -> None:
        super().__init__(allow_null=True, **options)

    def to_representation(self, value: Any) -> Any:
        return str(value) or None


def line_field(**options: Any) -> OrNull:
    return OrNull(help_text="The GPU type in whose line its place is. Null for a job without GPUs.", **options)


class ReasonSerializer(s.Serializer):
    code = s.CharField(source="reason_code")
    message = s.CharField(source="reason_message")


class PlacementNoteSerializer(s.Serializer):
    pool = s.CharField()
    chosen = s.BooleanField()
    message = s.CharField()


class ReplicaSerializer(s.ModelSerializer):
    name = s.CharField()
    image_digest = OrNull(help_text="Of the image that it ran, as its node reports it.")

    class Meta:
        model = Replica
        fields = [
            *("name", "role", "index", "state", "node", "gpus", "image_digest"),
            *("exit_code", "reason", "message", "bound_at", "started_at", "printed_at", "finished_at"),
        ]
        extra_kwargs = {
            "bound_at": {"help_text": "When its pod got its node. It is billed from then."},
            "printed_at": {"help_text": "When its latest output arrived."},
        }


class SpreadSerializer(s.Serializer):
    level = s.CharField(help_text="node, or a level of the pool's topology.")
    domains = s.IntegerField(help_text="How many of them its replicas are in.")


class AttemptSerializer(s.ModelSerializer):
    cluster = s.CharField(source="pool.cluster.name")
    pool = s.CharField(source="pool.name")
    gpu_type = s.CharField(source="allocation.gpu_type_id", allow_null=True)
    charged_gpus = s.IntegerField(
        source="allocation.count", default=0, help_text="Its GPUs, and those that its CPU and memory leave unusable."
    )
    yields = s.CharField(
        allow_null=True, help_text="Why it is stopped first when its room is needed: over_limit, no_gpus or reserved."
    )
    spread = SpreadSerializer(many=True, help_text="Narrowest level first. Empty until it runs, and on a single node.")
    outcome = OrNull(source="cause", help_text="Why it stopped, such as completed or preempted.")
    placement_notes = PlacementNoteSerializer(many=True, help_text="Why this pool, and why not each other one.")
    replicas = ReplicaSerializer(many=True)

    class Meta:
        model = Attempt
        fields = [
            *("number", "cluster", "pool", "zone", "gpu_type", "charged_gpus", "yields", "outcome", "message"),
            *("abandoned", "created_at", "running_at", "ended_at", "placement_notes", "spread", "replicas"),
            "replicas_kept_until",
        ]
        extra_kwargs = {
            "replicas_kept_until": {"help_text": "By keep_on_failure. Until then the job's state is stopping."}
        }


class BriefAttemptSerializer(AttemptSerializer):
    replicas = None  # type: ignore[assignment]

    class Meta(AttemptSerializer.Meta):
        fields = [field for field in AttemptSerializer.Meta.fields if field != "replicas"]


class DiagnosisSerializer(s.Serializer):
    title = s.CharField()
    advice = s.CharField()


class FailureSerializer(s.Serializer):
    attempt = s.IntegerField(source="attempt.number")
    message = s.CharField(source="attempt.message")
    replica = s.CharField(
        allow_null=True, help_text="The root cause: the one that failed first, and not of losing a peer."
    )
    rank = s.IntegerField(allow_null=True, help_text="Of the process that failed, where the log tells.")
    exit_code = s.IntegerField(source="replica.exit_code", allow_null=True)
    last_lines = s.SerializerMethodField()
    diagnosis = DiagnosisSerializer(allow_null=True)

    def get_last_lines(self, failure: failures.Failure) -> str:
        return to_plain(failure.last_lines)


class SourceSerializer(s.Serializer):
    commit = s.CharField()
    branch = s.CharField(allow_null=True)
    dirty = s.BooleanField(default=False, help_text="Whether the files differed from that commit.")


class SessionSerializer(s.Serializer):
    ends_at = s.DateTimeField(allow_null=True, help_text="Its time limit, while it runs.")
    idle_timeout = s.CharField(help_text="It ends if nobody is connected for so long, such as 30m.")
    connected_at = s.DateTimeField(allow_null=True, help_text="When somebody was last connected; now, if somebody is.")


class ListedJobSerializer(s.ModelSerializer):
    team = s.CharField(source="team.slug")
    owner = s.CharField(source="owner.username")
    sweep = s.CharField(source="sweep_id", allow_null=True)
    tags = s.ListField(child=s.CharField())
    priority = s.CharField()
    max_runtime = Duration(allow_null=True, help_text="The spec's, or else the team's.")
    run_seconds = Seconds(source="run_time", allow_null=True, help_text="Of all attempts. Null if it has never run.")
    reason = ReasonSerializer(source="*")
    line = line_field()
    stale = s.SerializerMethodField(help_text="Its cluster does not answer, so this is what was last seen.")
    gpu_hours = s.FloatField(help_text="Billed: while its pods were on nodes.")
    held_gpu_hours = s.FloatField(help_text="Of its team's quota, from each admission to the release.")
    cost = Money()
    currency = Currency()
    spec = s.DictField(help_text="Without its files.")
    attempts = AttemptSerializer(many=True)

    class Meta:
        model = Job
        fields = [
            *("id", "name", "team", "owner", "sweep", "state", "reason", "stale"),
            *("tags", "priority", "max_runtime", "run_seconds"),
            *("line", "place", "estimated_start", "start_is_promised", "gpus", "workers", "wanted_workers"),
            *("gpu_hours", "held_gpu_hours", "cost", "currency", "created_at", "finished_at", "spec", "attempts"),
        ]
        extra_kwargs = {
            "place": {"help_text": "In line, while it is queued; 1 goes first. From 100 on it is rounded down."},
            "start_is_promised": {"help_text": "Otherwise estimated_start is a forecast."},
            "workers": {"help_text": "After a resize, in place of the spec's."},
            "wanted_workers": {"help_text": "A resize that waits for capacity."},
        }

    def get_stale(self, job: Job) -> bool:
        return any(attempt.is_stale for attempt in job.attempts.all())


class JobSerializer(ListedJobSerializer):
    spec = s.SerializerMethodField(help_text="With its files only in GET jobs/{id}/.")  # type: ignore[assignment]
    source = SourceSerializer(source="spec.source", allow_null=True)  # type: ignore[assignment]
    failure = s.SerializerMethodField()
    goodput = s.SerializerMethodField(help_text="How its GPU-hours divide. Null until it has been billed for GPUs.")
    session = s.SerializerMethodField(help_text="Null unless it is a session.")

    class Meta(ListedJobSerializer.Meta):
        fields = [*ListedJobSerializer.Meta.fields, "source", "session", "goodput", "failure"]
        fields += ["logs_removed_at", "outputs_removed_at", "curves_removed_at", "files_removed_at"]

    @extend_schema_field(OpenApiTypes.OBJECT)
    def get_spec(self, job: Job) -> Any:
        return spec_of(job) if self.context["files"] else job.spec

    @extend_schema_field(SessionSerializer(allow_null=True))
    def get_session(self, job: Job) -> Any:
        return SessionSerializer(sessions.summary(job)).data if job.is_session else None

    @extend_schema_field(FailureSerializer(allow_null=True))
    def get_failure(self, job: Job) -> Any:
        return FailureSerializer(failure).data if (failure := failures.of_job(job)) else None

    @extend_schema_field(JobGoodputSerializer(allow_null=True))
    def get_goodput(self, job: Job) -> Any:
        return JobGoodputSerializer(goodput).data if (goodput := report.of_job(job)) else None


class EventSerializer(s.ModelSerializer):
    class Meta:
        model = Event
        fields = ["number", "at", "state", "code", "message"]


def with_related(jobs: QuerySet[Job], *, replicas: bool = True) -> QuerySet[Job]:
    return jobs.select_related("team", "owner").prefetch_related(*_prefetches(replicas=replicas))


def serialize_job(job: Job, *, files: bool = False) -> Any:
    prefetch_related_objects(
        [job], *(_prefetches() if job.attempt_count else [Prefetch("attempts", Attempt.objects.none())])
    )
    return _job_serializer(files).to_representation(job)


@cache
def _job_serializer(files: bool) -> JobSerializer:
    """Kept, since making its fields takes several times as long as using them."""
    return JobSerializer(context={"files": files})


def _prefetches(*, replicas: bool = True) -> list[Prefetch]:
    attempts = Prefetch("attempts", Attempt.objects.with_pool().with_charges())
    shown = Replica.objects.defer("log_cursor", "log_pending", "unfinished")
    return [attempts, Prefetch("attempts__replicas", shown)] if replicas else [attempts]
