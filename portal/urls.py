from django.contrib import admin
from django.urls import include, path

from portal import health, metrics
from portal.client import views as client

handler404 = "portal.middleware.not_found"
urlpatterns = [
    path("livez", health.livez),
    path("healthz", health.healthz),
    path("readyz", health.readyz),
    path("metrics", metrics.metrics),
    path("accounts/", include("portal.accounts.urls")),
    path("client/requirements.txt", client.requirements, name="client_requirements"),
    path("client/<str:filename>", client.download, name="client_wheel"),
    path("admin/", admin.site.urls),
    path("api/", include("jobs.api.urls")),
    path("", include("jobs.web.urls")),
]
