"""Taking a job's Python stacks, and listing those that are stored."""

from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema, extend_schema_view
from rest_framework import serializers as s
from rest_framework.exceptions import NotFound
from rest_framework.generics import ListAPIView
from rest_framework.request import Request
from rest_framework.response import Response

from jobs.api import inputs
from jobs.models import StackDump
from jobs.stacks import taking
from slipway.stacks import Kind


class StackFrameSerializer(s.Serializer):
    file = s.CharField()
    line = s.IntegerField()
    function = s.CharField()
    source = s.CharField(help_text="That line of the file, as it is now. Empty if unknown.")  # type: ignore[assignment]


class StackProcessSerializer(s.Serializer):
    replica = s.CharField()
    pid = s.IntegerField()
    rank = s.IntegerField(allow_null=True, help_text="A data-loader worker or a helper has that of its parent.")


class StackThreadSerializer(s.Serializer):
    name = s.CharField()
    processes = StackProcessSerializer(many=True)
    frames = StackFrameSerializer(many=True)


class StackGroupSerializer(s.Serializer):
    kind = s.CharField(help_text=f"One of {', '.join(Kind)}.")
    odd = s.BooleanField(help_text="More of the programs stand somewhere else, or as many wait in a collective.")
    in_collective = s.BooleanField(help_text="False also where its stack does not show it, as in backward().")
    processes = StackProcessSerializer(many=True)
    frames = StackFrameSerializer(many=True, help_text="Of their main threads, the innermost last.")
    threads = StackThreadSerializer(many=True, help_text="Their other threads, the rarest first.")


class StackProblemSerializer(s.Serializer):
    replicas = s.ListField(child=s.CharField())
    message = s.CharField()


class StacksSerializer(s.ModelSerializer):
    attempt = s.IntegerField(source="attempt.number")
    taken_by = s.CharField(source="taken_by.username", allow_null=True, help_text="Null if taken at a hang.")
    groups = StackGroupSerializer(many=True, help_text="Processes whose main threads are equal, the odd ones first.")
    problems = StackProblemSerializer(many=True, help_text="Where no stack could be had, and why.")

    class Meta:
        model = StackDump
        fields = ["id", "attempt", "taken_at", "taken_by", "groups", "omitted_groups", "problems"]


class StacksQuerySerializer(s.Serializer):
    attempt = s.IntegerField(required=False, min_value=1, max_value=10**9, help_text="Only this one's.")


@extend_schema_view(
    get=extend_schema(summary="List a job's stored stacks, newest first", parameters=[StacksQuerySerializer])
)
class Stacks(ListAPIView):
    queryset = StackDump.objects.none()
    serializer_class = StacksSerializer

    def get_queryset(self) -> QuerySet[StackDump]:
        if removed_at := (job := inputs.job(self.request, self.kwargs["id"])).logs_removed_at:
            raise NotFound(f"Any stacks of the job were removed on {removed_at:%Y-%m-%d}, with its log.")
        dumps = StackDump.objects.filter(attempt__job=job)
        if number := inputs.parameters(self.request, StacksQuerySerializer).get("attempt"):
            dumps = dumps.filter(attempt__number=number)
        return dumps.select_related("attempt", "taken_by").defer("attempt__masks").order_by("-id")

    @extend_schema(summary="Take a job's Python stacks now", request=None, responses=StacksSerializer)
    def post(self, request: Request, id: str) -> Response:
        """For its owner and the team's leads. The job runs on. It answers 409 if no replica runs."""
        return Response(StacksSerializer(taking.take(inputs.job(request, id), request.user)).data)
