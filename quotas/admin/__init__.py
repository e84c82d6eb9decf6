"""TeamAdmin is registered by jobs.admin, which adds what takes knowledge of jobs and clusters."""

from quotas.admin import ledger, teams

__all__ = ["ledger", "teams"]
