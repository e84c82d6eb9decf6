from importlib import import_module

from django.apps import AppConfig


class QuotasConfig(AppConfig):
    name = "quotas"
    verbose_name = "Teams and quotas"

    def ready(self) -> None:
        import_module("quotas.signals")
