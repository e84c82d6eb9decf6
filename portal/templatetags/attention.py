from django import template
from django.utils import timezone

from jobs.admin.attention import Concern, concerns

register = template.Library()


@register.simple_tag
def needs_attention() -> list[Concern]:
    # A tag, since the admin site is made before jobs.admin, which registers with it, can be imported.
    return concerns(timezone.now())
