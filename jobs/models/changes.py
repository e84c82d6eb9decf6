from django.db import models


class InputChange(models.Model):
    """Something that the scheduler reads has changed. Triggers add these rows, and each pass takes them all."""

    class Kind(models.TextChoices):
        JOB = "job"  # or its attempt, replicas, hold, idle flag or node faults
        NODE = "node"
        TEAM = "team"  # or its quotas, access, volume claims or refusals
        ALL = "all"
        MARK = "mark"  # no change: the last pass left it, so that it can tell whether anybody has taken rows since

    kind = models.CharField(max_length=4, choices=Kind)
    key = models.TextField()

    def __str__(self) -> str:
        return f"{self.kind} {self.key}"
