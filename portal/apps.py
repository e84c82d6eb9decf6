import atexit
import gc
import sys
from importlib import import_module

from django.apps import AppConfig
from django.contrib.admin import apps as admin


class AdminConfig(admin.AdminConfig):
    default = False
    default_site = "portal.admin_site.AdminSite"


class PortalConfig(AppConfig):
    name = "portal"

    def ready(self) -> None:
        # Not in portal/__init__.py, where it would make the command-line client import Celery and Django.
        import_module("portal.celery")
        gc.freeze()  # what is loaded by now stays, and need not be searched for cycles, at exit either
        if sys.modules["__main__"].__package__ not in ("celery", "django", "uvicorn"):
            atexit.register(gc.unfreeze)  # or a file that someone's own script leaves open is never flushed
