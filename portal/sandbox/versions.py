"""Which Kubernetes the sandbox runs."""

import re
from dataclasses import dataclass
from typing import Self

from portal.sandbox.errors import SandboxError

OLDEST_MINOR = 30


@dataclass(frozen=True)
class KubernetesVersion:
    minor: int
    patch: int | None = None  # None for the newest

    @classmethod
    def parse(cls, text: str) -> Self:
        if not (match := re.fullmatch(r"v?1\.([0-9]{1,4})(?:\.([0-9]{1,4}))?", text.strip() or str(DEFAULT))):
            raise SandboxError(f"{text!r} is not a version of Kubernetes. Give one such as {DEFAULT} or 1.30.3.")
        version = cls(int(match[1]), int(match[2]) if match[2] else None)
        if version.minor < OLDEST_MINOR:
            raise SandboxError(f"Kubernetes {version} is too old: Slipway needs 1.{OLDEST_MINOR} or later.")
        return version

    def __str__(self) -> str:
        return f"1.{self.minor}" if self.patch is None else f"1.{self.minor}.{self.patch}"

    def require_among(self, published: list[str]) -> None:
        if not any(f"{release}.".startswith(f"{self}.") for release in published):
            usable = ", ".join(release for release in published if int(release.split(".")[1]) >= OLDEST_MINOR)
            raise SandboxError(f"conda-forge has no Kubernetes {self} for this machine. It has: {usable or 'none'}.")


DEFAULT = KubernetesVersion(34)
