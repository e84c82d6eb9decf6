from importlib import import_module

from django.apps import AppConfig


class PortalConfig(AppConfig):
    name = "portal"

    def ready(self) -> None:
        # Not in portal/__init__.py, where it would make the command-line client import Celery and Django.
        import_module("portal.celery")
