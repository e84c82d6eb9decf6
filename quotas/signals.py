from quotas.audit import track
from quotas.models import GpuType, Membership, Quota, Team

track(Team, hide=["webhook_url"])
track(Membership)
track(Quota)
track(GpuType)
