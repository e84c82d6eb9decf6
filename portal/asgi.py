import os

from django.core.asgi import get_asgi_application

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "portal.settings")
os.environ["SLIPWAY_WEB_PROCESS"] = "1"

application = get_asgi_application()
