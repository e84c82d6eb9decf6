from django import template
from django.utils import timezone

from jobs.admin.attention import Concern, concerns
from jobs.admin.setup import Step, setup_steps
from portal.accounts.groups import users_with_withheld_groups

register = template.Library()
_MOST_NAMES = 5


@register.simple_tag
def needs_attention() -> list[Concern]:
    # A tag, since the admin site is made before jobs.admin, which registers with it, can be imported.
    return [*concerns(timezone.now()), *_withheld_groups()]


def _withheld_groups() -> list[Concern]:
    if not (users := users_with_withheld_groups()):
        return []
    names = ", ".join(user.username for user in users[:_MOST_NAMES])
    more = f" and {len(users) - _MOST_NAMES:,} more" if len(users) > _MOST_NAMES else ""
    message = (
        f"The identity provider left out the groups of {names}{more}, as Entra does above 200 groups. Their teams were "
        "not updated. Have it send only the groups that are assigned to Slipway."
    )
    return [Concern(message, "accounts/user/" if users[1:] else f"accounts/user/{users[0].pk}/change/")]


@register.inclusion_tag("admin/setup.html")
def setup() -> dict[str, list[Step] | Step | None]:
    steps = setup_steps()
    return {"steps": steps, "next": next((step for step in steps if not step.is_done), None)}
