from jobs.admin import clusters, jobs, teams, volumes

__all__ = ["clusters", "jobs", "teams", "volumes"]
