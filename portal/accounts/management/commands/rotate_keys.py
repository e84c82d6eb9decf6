from collections.abc import Iterator
from typing import Any

from cryptography.fernet import InvalidToken
from django.apps import apps
from django.core.management import BaseCommand, CommandError
from django.db import transaction
from django.db.models import Model

from jobs.models.fields import EncryptedTextField


class Command(BaseCommand):
    help = "Encrypts every stored kubeconfig and secret again, with the current SLIPWAY_SECRET_KEY."

    def handle(self, *args: Any, **options: Any) -> None:
        done, unreadable = 0, []
        for model, field, pk in _encrypted_values():
            try:
                _rewrite(model, field, pk)
                done += 1
            except InvalidToken:
                name = model._base_manager.defer(field).get(pk=pk)
                unreadable.append(f"  the {field} of {model._meta.verbose_name} {name} (id {pk})")
        self.stdout.write(f"Values encrypted with the current key: {done}.")
        if unreadable:
            raise CommandError(
                "Neither SLIPWAY_SECRET_KEY nor any of SLIPWAY_OLD_SECRET_KEYS opens these, so they are unchanged:\n"
                + "\n".join(unreadable)
                + "\nAdd the key that they were saved with to SLIPWAY_OLD_SECRET_KEYS, and run this again."
            )


def _encrypted_values() -> Iterator[tuple[type[Model], str, object]]:
    for model in apps.get_models():
        for field in model._meta.fields:
            if isinstance(field, EncryptedTextField):
                for pk in model._base_manager.exclude(**{field.name: ""}).values_list("pk", flat=True):
                    yield model, field.name, pk


@transaction.atomic
def _rewrite(model: type[Model], field: str, pk: object) -> None:
    # Locked, so that an edit made meanwhile is not overwritten.
    row = model._base_manager.filter(pk=pk)
    for value in row.select_for_update(no_key=True).order_by().values_list(field, flat=True):
        row.update(**{field: value})
