"""Kubeflow TFJobs, imported as specs."""

from jobs.spec.tfjob.convert import Imported
from jobs.spec.tfjob.finding import import_tfjobs

__all__ = ["Imported", "import_tfjobs"]
