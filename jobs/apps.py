from importlib import import_module

from django.apps import AppConfig


class JobsConfig(AppConfig):
    name = "jobs"
    verbose_name = "Jobs and clusters"

    def ready(self) -> None:
        import_module("jobs.signals")
