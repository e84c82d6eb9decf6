"""A job's logs, and the curves that were read from them."""

from django.http import HttpResponseBase
from drf_spectacular.utils import extend_schema, extend_schema_field
from rest_framework import serializers as s
from rest_framework.decorators import api_view
from rest_framework.exceptions import NotFound
from rest_framework.request import Request
from rest_framework.response import Response

from jobs.api import inputs
from jobs.logs import reading
from jobs.logs.search import MAX_MATCHES, Search, searched_replicas
from jobs.metrics import curves
from jobs.models import Job, Replica
from jobs.streaming import downloads
from slipway.text import clip


class WhichLogSerializer(s.Serializer):
    replica = s.CharField(required=False, help_text="Such as worker-0. By default all, each line with its name.")
    attempt = s.IntegerField(required=False, min_value=1, max_value=10**9, help_text="By default the latest.")


class WhichLinesSerializer(s.Serializer):
    tail = s.IntegerField(required=False, min_value=0, max_value=10**9, help_text="Start with the last so many lines.")
    since = s.DateTimeField(required=False, help_text="Only lines printed from then on, by their nodes' clocks.")
    timestamps = s.BooleanField(default=False, help_text="Start each line with its time, in UTC.")


class LogSerializer(WhichLogSerializer, WhichLinesSerializer):
    follow = s.BooleanField(default=False, help_text="Go on until the job, or the attempt that is named, has ended.")


class SearchSerializer(WhichLogSerializer):
    attempt = s.IntegerField(required=False, min_value=1, max_value=10**9, help_text="By default all.")
    text = s.CharField(max_length=200, trim_whitespace=False, help_text="Found in any letter case. It is no pattern.")


class MatchSerializer(s.Serializer):
    attempt = s.IntegerField()
    replica = s.CharField()
    line = s.CharField()


class FoundSerializer(s.Serializer):
    matches = MatchSerializer(many=True)
    more = s.BooleanField(help_text=f"There are more than these {MAX_MATCHES}.")


class MetricsSerializer(s.Serializer):
    name = s.CharField(required=False, help_text="Only this curve.")
    points = s.IntegerField(default=curves.POINTS, min_value=10, max_value=100_000, help_text="At most, in each.")


_NUMBER = {"oneOf": [{"type": "number"}, {"type": "string", "enum": ["NaN", "Infinity", "-Infinity"]}]}


@extend_schema_field(_NUMBER)
class AnyNumber(s.Field):
    def to_representation(self, value: float) -> float | str:
        return curves.json_number(value)


class SeriesSerializer(s.Serializer):
    name = s.CharField()
    points = s.SerializerMethodField(help_text="Pairs of a step and its value.")
    last = AnyNumber()

    @extend_schema_field(s.ListField(child=s.ListField(child=AnyNumber())))
    def get_points(self, series: curves.Series) -> list[tuple[float, float | str]]:
        return [(step, curves.json_number(value)) for step, value in series.points]  # fields would be ten times slower


class SeriesPageSerializer(s.Serializer):
    next = s.URLField(allow_null=True)
    previous = s.URLField(allow_null=True)
    results = SeriesSerializer(many=True)
    notes = s.ListField(child=s.CharField(), help_text="What caps have left out, or how to get curves.")


@extend_schema(summary="Read a job's log", parameters=[LogSerializer], responses={(200, "text/plain"): str})
@api_view(["GET"])
def logs(request: Request, id: str) -> HttpResponseBase:
    """Plain text, as it was printed."""
    job, params = inputs.job(request, id), inputs.parameters(request, LogSerializer)
    replica, attempt = params.get("replica", "").lower(), params.get("attempt")
    replicas = replicas_of(job, replica, attempt)
    selection = reading.select(replicas, params.get("tail"), params.get("since"), params["timestamps"])
    if params["follow"]:
        return downloads.followed_log(request, job, replica, attempt, selection)
    return downloads.whole_log(request, job, replicas, selection)


@extend_schema(summary="Search a job's log", parameters=[SearchSerializer], responses=FoundSerializer)
@api_view(["GET"])
def search_logs(request: Request, id: str) -> Response:
    job, params = inputs.job(request, id), inputs.parameters(request, SearchSerializer)
    replica, attempt = params.get("replica", "").lower(), params.get("attempt")
    replicas = searched_replicas(job.pk, replica, attempt)
    if not replicas or job.logs_removed_at:
        replicas_of(job, replica, attempt)  # says what is wrong
    return Response(FoundSerializer(Search(params["text"]).run(replicas)).data)


@extend_schema(summary="List a job's curves", parameters=[MetricsSerializer], responses=SeriesPageSerializer)
@api_view(["GET"])
def metrics(request: Request, id: str) -> Response:
    """The numbers in its log, joined across attempts and thinned."""
    job, params = inputs.job(request, id), inputs.parameters(request, MetricsSerializer)
    found = curves.series(job, [params["name"]] if "name" in params else (), params["points"])
    notes = curves.notes(job) + ([] if found or "name" in params else [curves.HINT])
    return Response(SeriesPageSerializer({"next": None, "previous": None, "results": found, "notes": notes}).data)


def replicas_of(job: Job, name: str, attempt: int | None) -> list[Replica]:
    """None yet, for a job that has not started."""
    if job.logs_removed_at:
        raise NotFound(f"The job's logs were removed on {job.logs_removed_at:%Y-%m-%d}, at the end of their term.")
    if attempt and attempt > max(job.attempt_count, 1):
        raise NotFound({"attempt": f"The job has had {job.attempt_count} of them, so there is no attempt {attempt}."})
    replicas = list(Replica.objects.filter(attempt__job=job, attempt__number=attempt or job.attempt_count))
    chosen = [replica for replica in replicas if name in ("", replica.name)]
    if replicas and not chosen:
        names = clip(", ".join(replica.name for replica in replicas), 200)
        raise NotFound({"replica": f"The attempt has no replica {clip(name)}. Use one of: {names}."})
    return chosen
