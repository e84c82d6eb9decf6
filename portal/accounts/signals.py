from collections.abc import Collection
from typing import Any

from allauth.account.signals import user_logged_in
from allauth.socialaccount.models import SocialLogin
from django.apps import AppConfig
from django.core.exceptions import ValidationError
from django.core.management import call_command
from django.db.models.signals import post_migrate, pre_save
from django.dispatch import receiver

from portal.accounts.ending import end_lost_access
from portal.accounts.groups import follow_groups, groups_in
from portal.accounts.models import Token, User
from quotas.audit import track

track(User, hide=["password"], skip=["last_login", "date_joined", "is_staff"])
track(Token, skip=["created_at", "last_used_at"])


@receiver(user_logged_in)
def join_teams(user: User, sociallogin: SocialLogin | None = None, **_: Any) -> None:
    if sociallogin and (groups := groups_in(sociallogin.account.extra_data)) is not None:
        follow_groups(user, groups)


@receiver(pre_save, sender=User)
def end_access(instance: User, update_fields: Collection[str] | None, **_: Any) -> None:
    may_change = update_fields is None or {"is_active", "is_superuser"} & set(update_fields)
    if may_change and instance.pk and (before := User.objects.filter(pk=instance.pk).first()):
        end_lost_access(before, instance)


@receiver(pre_save, sender=User)
def refuse_namesake(instance: User, **_: Any) -> None:
    """For `createsuperuser`, which unlike the admin's forms and the sign-in tells `Ada` from `ada`."""
    if not instance.pk and instance.is_superuser and User.objects.filter(username__iexact=instance.username).exists():
        raise ValidationError(f"{instance} is taken: signing in ignores case.")


@receiver(post_migrate)
def create_cache_table(sender: AppConfig, using: str, **_: Any) -> None:
    if sender.label == "accounts":
        call_command("createcachetable", database=using, verbosity=0)
