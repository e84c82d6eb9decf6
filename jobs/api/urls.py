from django.urls import include, path, re_path

from jobs.api import errors, jobs, logs

app_name = "api"

_v1 = [
    path("jobs/", jobs.Jobs.as_view(), name="jobs"),
    path("jobs/<slug:id>/", jobs.job, name="job"),
    path("jobs/<slug:id>/cancel/", jobs.cancel, name="cancel"),
    path("jobs/<slug:id>/retry/", jobs.retry, name="retry"),
    path("jobs/<slug:id>/resize/", jobs.resize, name="resize"),
    path("jobs/<slug:id>/events/", jobs.Events.as_view(), name="events"),
    path("jobs/<slug:id>/logs/", logs.logs, name="logs"),
]
urlpatterns = [
    path("v1/", include(_v1)),
    re_path("", errors.unknown_route, name="unknown"),
]
