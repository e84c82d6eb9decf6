"""Teams that follow the identity provider's groups."""

from typing import Any

from allauth.socialaccount.models import SocialAccount
from django.conf import settings
from django.db import transaction
from django.db.models import Q

from portal.accounts.models import User
from quotas import locks
from quotas.models import Membership, Team

_ELSEWHERE = "_claim_names"  # OpenID Connect's list of the claims that a token leaves out


def groups_in(claims: dict[str, Any]) -> list[str] | None:
    """Providers put the claim in the user info, the ID token or both; some send a lone group as a string.

    None if the provider only says where the groups could be fetched, as Entra does for more than 200.
    """
    name, groups = settings.SLIPWAY_OIDC_GROUPS_CLAIM, []
    sources = [claims.get(source, {}) for source in ("userinfo", "id_token")]
    for source in sources:
        claim = source.get(name) or []
        groups += [str(group) for group in (claim if isinstance(claim, list) else [claim])]
    is_withheld = any(name in (source.get(_ELSEWHERE) or ()) for source in sources)
    return None if is_withheld and not groups else groups


def users_with_withheld_groups() -> list[User]:
    """At their last sign-in. It matters only if some team follows a group."""
    if not Team.objects.exclude(sign_in_group="").exists():
        return []
    names_claims = Q(extra_data__userinfo__has_key=_ELSEWHERE) | Q(extra_data__id_token__has_key=_ELSEWHERE)
    accounts = SocialAccount.objects.filter(names_claims, user__is_active=True).select_related("user")
    return [account.user for account in accounts.order_by("user__username") if groups_in(account.extra_data) is None]


@transaction.atomic
def follow_groups(user: User, groups: list[str]) -> None:
    """Memberships that a person made are left alone."""
    locks.lock_for_transaction(locks.TEAMS)
    teams = list(Team.objects.filter(sign_in_group__in=groups).exclude(sign_in_group=""))
    user.memberships.filter(from_sign_in=True).exclude(team__in=teams).delete()
    for team in teams:
        Membership.objects.get_or_create(team=team, user=user, defaults={"from_sign_in": True})
