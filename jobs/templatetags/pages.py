"""How pages spell times, amounts and states."""

import re
from datetime import datetime, timedelta
from functools import lru_cache

from django import template
from django.conf import settings
from django.templatetags.static import static
from django.urls import reverse
from django.utils import timezone
from django.utils.html import format_html, format_html_join

from jobs.scheduling.planner.lines import EXACT_PLACES
from quotas import budgets
from slipway import spread, units
from slipway.text import exact, format_step

_SHARED_ICONS = {"planned": "queued", "pending": "starting", "stopped": "stopping"}

register = template.Library()
register.filter("spread", spread.describe)
register.filter("as_step", format_step)
register.filter("money", budgets.money)
register.filter("memory", units.format_memory)
register.filter("duration", units.format_duration)
register.filter("cores", units.format_cpu)


@register.simple_tag
def in_sandbox() -> bool:
    return bool(settings.SLIPWAY_SANDBOX)


@register.simple_tag
@lru_cache
def icon(name: str) -> str:
    url = f"{static('icons.svg')}#{_SHARED_ICONS.get(name, name)}"
    return format_html('<svg class="sign is-{}" aria-hidden="true"><use href="{}"/></svg>', name, url)


@register.simple_tag
@lru_cache
def state(name: str) -> str:
    return format_html('<span class="state is-{}">{}{}</span>', name, icon(name), name.capitalize())


@register.filter
def when(moment: datetime | None, style: str = "relative") -> str:
    """The browser respells it in the viewer's zone: `relative`, `full`, to the `minute`, or as time `elapsed`."""
    if moment is None:
        return ""
    text = f"{timezone.localtime(moment):%-d %b %Y, %H:%M:%S %Z}"
    shown = f"since {text}" if style == "elapsed" else text
    return format_html('<local-time at="{}" as="{}">{}</local-time>', moment.isoformat(), style, shown)


@register.filter
def span(duration: timedelta) -> str:
    """Its two largest units."""
    seconds = max(0, round(duration.total_seconds()))
    parts = [(seconds // 86400, "d"), (seconds // 3600 % 24, "h"), (seconds // 60 % 60, "m"), (seconds % 60, "s")]
    first = next((place for place, (count, _) in enumerate(parts) if count), 3)
    return " ".join(f"{count}{unit}" for count, unit in parts[first : first + 2] if count) or "0s"


@register.filter
def place(number: int) -> str:
    """The scheduler rounds places far down the line, so that a pass need not rewrite them all."""
    return f"{number:,}+" if number >= EXACT_PLACES else str(number)


@register.filter
def figure(value: float | None) -> str:
    return "—" if value is None else exact(value)


@register.simple_tag(takes_context=True)
def tab(context: template.Context, label: str, route: str, *args: str, exact: bool = False) -> str:
    url, path = reverse(route, args=args), context["request"].path
    current = "page" if path == url else "true" if path.startswith(url) and not exact else "false"
    return format_html('<a href="{}" aria-current="{}">{}</a>', url, current, label)


@register.inclusion_tag("parts/gauge.html")
def gauge(used: float, whole: float, more: int = 0, mark: int = 0) -> dict[str, float]:
    parts = {"used": float(used), "more": float(used) + (more or 0), "mark": mark}
    return {name: round(min(part / float(whole), 1) * 100, 1) if whole else 0 for name, part in parts.items()}


@register.filter
def highlight(text: str, sought: str) -> str:
    parts = re.split(f"({re.escape(sought)})", text, flags=re.IGNORECASE)
    return format_html_join(
        "", "{}", ([format_html("<mark>{}</mark>", p) if n % 2 else p] for n, p in enumerate(parts))
    )
