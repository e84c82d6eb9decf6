import os

from django.core.asgi import get_asgi_application

from jobs.api.body_limit import limit_body

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "portal.settings")
os.environ["SLIPWAY_WEB_PROCESS"] = "1"

application = limit_body(get_asgi_application())
