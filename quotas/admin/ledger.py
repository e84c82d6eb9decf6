from django.contrib import admin
from django.http import HttpRequest
from django.utils import timezone

from quotas.admin.large import LargeTableAdmin
from quotas.budgets import money
from quotas.models import Allocation, GpuType


@admin.register(GpuType)
class GpuTypeAdmin(admin.ModelAdmin):
    actions = None

    def get_readonly_fields(self, request: HttpRequest, obj: GpuType | None = None) -> list[str]:
        return ["name"] if obj else []

    def has_delete_permission(self, request: HttpRequest, obj: GpuType | None = None) -> bool:
        # Otherwise the page that refuses would list every allocation.
        return obj is not None and not Allocation.objects.filter(gpu_type=obj).exists()


@admin.register(Allocation)
class AllocationAdmin(LargeTableAdmin):
    list_display = ("started_at", "ended_at", "team", "member", "count", "gpu_type", "cluster", "gpu_hours", "cost")
    fields = (*list_display, "price")
    list_filter = ["team", "gpu_type", ("ended_at", admin.EmptyFieldListFilter)]
    list_select_related = ["team", "member", "gpu_type"]

    @admin.display(description="GPU-hours")
    def gpu_hours(self, allocation: Allocation) -> str:
        return f"{allocation.gpu_hours(timezone.now()):,.2f}"

    def cost(self, allocation: Allocation) -> str:
        return money(allocation.cost(timezone.now()))
