"""Submitting jobs, finding them and changing them."""

from django.db.models import QuerySet
from django_filters.rest_framework import DjangoFilterBackend
from drf_spectacular.utils import extend_schema, extend_schema_field, extend_schema_view
from rest_framework import serializers
from rest_framework.decorators import api_view
from rest_framework.generics import ListAPIView
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.reverse import reverse

from jobs import lifecycle
from jobs.api import inputs
from jobs.api.logs import AnyNumber
from jobs.api.pipelines import NeighboursSerializer
from jobs.api.schema import IDEMPOTENCY_KEY, component, json_or_yaml
from jobs.api.serializers import (
    BriefAttemptSerializer,
    EventSerializer,
    JobSerializer,
    ListedJobSerializer,
    serialize_job,
    with_related,
)
from jobs.metrics import curves
from jobs.models import Event, Job
from jobs.models.filters import JobFilter
from jobs.pipelines import neighbours
from jobs.submission import submitting, updating
from slipway.spec.limits import MAX_REPLICAS


class ResizeSerializer(serializers.Serializer):
    workers = serializers.IntegerField(min_value=1, max_value=MAX_REPLICAS)


class RetrySerializer(serializers.Serializer):
    set = serializers.ListField(
        child=serializers.CharField(trim_whitespace=False),
        max_length=1000,
        default=list,
        help_text="Changes to the spec, such as roles.worker.gpus=2.",
    )


class ListOptionsSerializer(serializers.Serializer):
    metric = serializers.CharField(required=False, max_length=100, help_text="A curve, for each job's metric_value.")
    replicas = serializers.BooleanField(default=True, help_text="With false, attempts come without their replicas.")


class JobWithMetricSerializer(ListedJobSerializer):
    metric_value = serializers.SerializerMethodField(help_text="The last value of the curve that `metric` names.")

    class Meta(ListedJobSerializer.Meta):
        fields = [*ListedJobSerializer.Meta.fields, "metric_value"]

    @extend_schema_field(AnyNumber(allow_null=True))
    def get_metric_value(self, job: Job) -> float | str | None:
        value = self.context["metric_values"].get(job.pk)
        return None if value is None else curves.json_number(value)


class BriefJobSerializer(JobWithMetricSerializer):
    attempts = BriefAttemptSerializer(many=True)


class JobInPipelineSerializer(JobSerializer, NeighboursSerializer):
    class Meta(JobSerializer.Meta):
        fields = [*JobSerializer.Meta.fields, "upstream", "downstream"]


@extend_schema_view(get=extend_schema(summary="List your teams' jobs", parameters=[ListOptionsSerializer]))
class Jobs(ListAPIView):
    queryset = Job.objects.none()
    serializer_class = JobWithMetricSerializer
    filter_backends = [DjangoFilterBackend]
    filterset_class = JobFilter

    def get_queryset(self) -> QuerySet[Job]:
        return Job.objects.visible_to(self.request.user)

    def list(self, request: Request) -> Response:
        options = inputs.parameters(request, ListOptionsSerializer)
        metric, jobs = options.get("metric"), with_related(self.get_queryset(), replicas=options["replicas"])
        page = self.paginate_queryset(self.filter_queryset(jobs)) or []
        serializer = JobWithMetricSerializer if options["replicas"] else BriefJobSerializer
        context = {"metric_values": curves.last_values(page, metric) if metric else {}}
        return self.get_paginated_response(serializer(page, many=True, context=context).data)

    @extend_schema(
        summary="Submit a job",
        parameters=[IDEMPOTENCY_KEY],
        request=json_or_yaml(component("JobSpec")),
        responses={201: JobSerializer},
    )
    def post(self, request: Request) -> Response:
        key = inputs.idempotency_key(request)
        created = submitting.submit(inputs.document(request), request.user, key)
        # An old key may name a job of a team that the user has left.
        return _created(inputs.job(request, created.pk) if key else created)


@extend_schema(methods=["GET"], summary="Show a job", responses=JobInPipelineSerializer)
@extend_schema(
    methods=["PATCH"],
    summary="Change a job",
    description="For its owner and the team's leads. All of the changes are made, or none.",
    request=json_or_yaml(component("JobChanges")),
    responses=JobSerializer,
)
@api_view(["GET", "PATCH"])
def job(request: Request, id: str) -> Response:
    found = inputs.job(request, id)
    if request.method == "PATCH":
        updating.update(found.changeable_by(request.user), inputs.document(request), request.user)
        return Response(serialize_job(inputs.job(request, found.pk)))
    pipeline = NeighboursSerializer(neighbours.of_job(found, request.user)).data
    return Response(serialize_job(found, files=True) | pipeline)


@extend_schema(summary="Cancel a job", request=None, responses=JobSerializer)
@api_view(["POST"])
def cancel(request: Request, id: str) -> Response:
    """For its owner and the team's leads. A job that has ended stays as it is."""
    lifecycle.cancel(inputs.job(request, id).changeable_by(request.user), by=request.user)
    return Response(serialize_job(inputs.job(request, id)))


@extend_schema(
    summary="Retry a job",
    parameters=[IDEMPOTENCY_KEY],
    request=json_or_yaml(RetrySerializer),
    responses={201: JobSerializer},
)
@api_view(["POST"])
def retry(request: Request, id: str) -> Response:
    """Makes a new job of yours, which resumes from this one's outputs."""
    found, changes = inputs.job(request, id), inputs.fields(request, RetrySerializer, optional=True)["set"]
    return _created(submitting.retry(found, request.user, inputs.idempotency_key(request), changes))


@extend_schema(summary="Resize a job", request=json_or_yaml(ResizeSerializer), responses=JobSerializer)
@api_view(["POST"])
def resize(request: Request, id: str) -> Response:
    """Restarts it with another number of workers. Nothing stops until the new size is held."""
    found = inputs.job(request, id).changeable_by(request.user)
    submitting.resize(found, inputs.fields(request, ResizeSerializer)["workers"], request.user)
    return Response(serialize_job(inputs.job(request, id)))


@extend_schema_view(get=extend_schema(summary="List what has happened to a job"))
class Events(ListAPIView):
    queryset = Event.objects.none()
    serializer_class = EventSerializer

    def get_queryset(self) -> QuerySet[Event]:
        return inputs.job(self.request, self.kwargs["id"]).events.order_by("number")


def _created(job: Job) -> Response:
    return Response(serialize_job(job), 201, headers={"Location": reverse("api:job", args=[job.pk])})
