"""What a request may say. Pure: no Django, no network."""

from jobs.spec.documents import read_document
from jobs.spec.fields import FRAMEWORKS, PRIORITIES, ROLES
from jobs.spec.files import File, file_data, pack, unpack
from jobs.spec.job import JobSpec, Placement, Role, SecretUse, json_schema, parse_spec, registry_of
from jobs.spec.problems import Problem, SpecError
from jobs.spec.writing import to_yaml

__all__ = [
    "FRAMEWORKS",
    "PRIORITIES",
    "ROLES",
    "File",
    "JobSpec",
    "Placement",
    "Problem",
    "Role",
    "SecretUse",
    "SpecError",
    "file_data",
    "json_schema",
    "pack",
    "parse_spec",
    "read_document",
    "registry_of",
    "to_yaml",
    "unpack",
]
