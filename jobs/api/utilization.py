from dataclasses import replace
from typing import Any

from drf_spectacular.utils import extend_schema, extend_schema_field
from rest_framework import serializers as s
from rest_framework.decorators import api_view
from rest_framework.exceptions import NotFound
from rest_framework.request import Request
from rest_framework.response import Response

from jobs.api import inputs
from jobs.utilization import report
from slipway.states import IdleAction
from slipway.text import shown
from slipway.utilization import Source


class FiguresSerializer(s.Serializer):
    """Null is unknown."""

    gpu = s.FloatField(allow_null=True, help_text="Percent; the mean of the replica's GPUs.")
    busy_gpus = s.IntegerField(allow_null=True, help_text="How many were at 1% or more.")
    gpu_memory = s.IntegerField(allow_null=True, help_text="Bytes, on its fullest GPU.")
    cpu = s.FloatField(allow_null=True, help_text="Cores.")
    memory = s.IntegerField(allow_null=True, help_text="Bytes.")


class ReadingSerializer(FiguresSerializer):
    at = s.DateTimeField()


class SampleSerializer(ReadingSerializer):
    seconds = s.IntegerField(help_text="0 for one reading. Otherwise it sums up so long a time, as `overall` does.")


class ReplicaUseSerializer(s.Serializer):
    name = s.CharField(source="replica.name")
    gpus = s.IntegerField(source="replica.gpus")
    gpu_memory_total = s.IntegerField(allow_null=True, help_text="Bytes, of one GPU.")
    cpu_requested = s.FloatField()
    memory_requested = s.IntegerField(source="replica.memory")
    problem = s.CharField(help_text="Why figures are unknown, if they are.")
    latest = ReadingSerializer(allow_null=True, help_text="Null unless it runs, and was read in the last 5 minutes.")
    overall = FiguresSerializer(help_text="The mean of gpu and cpu, and the peak of the rest.")
    samples = s.SerializerMethodField(help_text="The oldest first.")

    @extend_schema_field(SampleSerializer(many=True))
    def get_samples(self, use: report.ReplicaUse) -> Any:
        return self.context["samples"].get(use.replica.pk, [])  # a serializer would take seconds for a large gang


class IdleFlagSerializer(s.Serializer):
    since = s.DateTimeField()
    action = s.CharField(help_text=f"One of {', '.join(IdleAction)}.")
    due_at = s.DateTimeField(allow_null=True, help_text="From when it may be preempted or stopped.")


class HintSerializer(s.Serializer):
    code = s.CharField()
    message = s.CharField()


class UtilizationSerializer(s.Serializer):
    attempt = s.IntegerField(source="attempt.number", allow_null=True, help_text="Null until the job has run.")
    running = s.BooleanField(source="is_running")
    source = s.CharField(allow_null=True, help_text=f"Its cluster's: {' or '.join(Source)}. Null if it has none.")  # type: ignore[assignment]
    note = s.CharField(help_text="What the admins say about the figures.")
    idle = IdleFlagSerializer(allow_null=True)
    hints = HintSerializer(many=True)
    replicas = ReplicaUseSerializer(many=True)
    removed_at = s.DateTimeField(
        source="attempt.job.logs_removed_at", allow_null=True, help_text="When the figures expired, with the log."
    )


class UtilizationQuerySerializer(s.Serializer):
    attempt = s.IntegerField(required=False, min_value=1, max_value=10**9, help_text="By default, the last that ran.")
    replica = s.CharField(required=False, help_text="Only this one, such as worker-0.")
    samples = s.BooleanField(default=True, help_text="With false, each replica's `samples` is empty.")


@extend_schema(
    summary="Show what a job's replicas use of their GPUs, CPU and memory",
    parameters=[UtilizationQuerySerializer],
    responses=UtilizationSerializer,
)
@api_view(["GET"])
def utilization(request: Request, id: str) -> Response:
    attempts = report.attempts_that_ran(inputs.job(request, id))
    params = inputs.parameters(request, UtilizationQuerySerializer)
    attempt = (attempts.filter(number=params["attempt"]) if "attempt" in params else attempts).last()
    if "attempt" in params and not attempt:
        raise NotFound(f"The job has no attempt {params['attempt']} that has run.")
    found = report.of_attempt(attempt)
    if attempt and "replica" in params:
        found = replace(found, replicas=tuple(use for use in found.replicas if use.replica.name == params["replica"]))
        if not found.replicas:
            raise NotFound(f"Attempt {attempt.number} has no replica {shown(params['replica'])}.")
    samples = report.samples([use.replica for use in found.replicas]) if params["samples"] else {}
    return Response(UtilizationSerializer(found, context={"samples": samples}).data)
