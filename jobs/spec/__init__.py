"""What a request may say. Pure: no Django, no network."""

from jobs.spec.documents import read_document
from jobs.spec.fields import FRAMEWORKS, PRIORITIES, ROLES
from jobs.spec.files import File, file_data, pack, unpack
from jobs.spec.job import JobSpec, Placement, Role, SecretUse, json_schema, parse_spec, registry_of
from jobs.spec.problems import Problem, SpecError
from jobs.spec.sweep import SweepSpec, parse_sweep, sweep_schema
from jobs.spec.tfjob import Imported, import_tfjobs
from jobs.spec.writing import to_yaml

__all__ = [
    "FRAMEWORKS",
    "PRIORITIES",
    "ROLES",
    "File",
    "Imported",
    "JobSpec",
    "Placement",
    "Problem",
    "Role",
    "SecretUse",
    "SpecError",
    "SweepSpec",
    "file_data",
    "import_tfjobs",
    "json_schema",
    "pack",
    "parse_spec",
    "parse_sweep",
    "read_document",
    "registry_of",
    "sweep_schema",
    "to_yaml",
    "unpack",
]
