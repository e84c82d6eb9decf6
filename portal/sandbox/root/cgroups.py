"""Child cgroups below those of the starting process, under cgroup v1 or v2."""

import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from portal.sandbox.errors import SandboxError

UNIFIED = ""  # the controllers of the one v2 hierarchy, as /proc/self/cgroup lists them
_NEEDED = {"cpu", "memory", "pids"}
# This changes the machine and moves others' processes, so it is left to the user.
_HAND_DOWN = """\
It has cgroup v2 without systemd, and {folder} gives its children no controllers. To change that until the next boot:
  sudo sh -c 'cd {folder}; mkdir -p init; for p in $(cat cgroup.procs); do echo $p >init/cgroup.procs; done \
2>/dev/null; echo +cpu +cpuset +memory +pids >cgroup.subtree_control'"""


@dataclass(frozen=True)
class Cgroup:
    """One cgroup: its folder in each hierarchy, by that hierarchy's controllers."""

    folders: dict[str, Path]

    @classmethod
    def own(cls) -> Self:
        return cls.locate(Path("/proc/self/cgroup").read_text(), Path("/proc/self/mountinfo").read_text())

    @classmethod
    def locate(cls, memberships: str, mountinfo: str) -> Self:
        folders = {}
        for _, controllers, path in (line.split(":", 2) for line in memberships.splitlines()):
            for fields in map(str.split, mountinfo.splitlines()):
                root, mount_point, kind, options = fields[3], fields[4], fields[-3], set(fields[-1].split(","))
                mounted = (
                    kind == "cgroup" and options >= set(controllers.split(",")) if controllers else kind == "cgroup2"
                )
                if mounted and mount_point.startswith("/sys/fs/cgroup") and Path(path).is_relative_to(root):
                    folders[controllers] = Path(mount_point, Path(path).relative_to(root))
        if not folders:
            raise SandboxError("No cgroup is mounted under /sys/fs/cgroup.")
        if any("memory" in controllers.split(",") for controllers in folders):
            return cls({controllers: folder for controllers, folder in folders.items() if controllers != UNIFIED})
        if UNIFIED not in folders:
            raise SandboxError("The kernel's memory cgroup is not mounted.")
        return cls({UNIFIED: folders[UNIFIED]})

    @property
    def is_unified(self) -> bool:
        return UNIFIED in self.folders

    def child(self, name: str) -> "Cgroup":
        return Cgroup({controllers: folder / name for controllers, folder in self.folders.items()})

    def create(self) -> Self:
        for folder in self.folders.values():
            folder.mkdir(exist_ok=True)
            for name in ("cpuset.cpus", "cpuset.mems"):  # a new v1 cpuset is empty, and takes no process
                if not self.is_unified and (folder / name).exists():
                    (folder / name).write_text((folder.parent / name).read_text())
        return self

    def join(self) -> None:
        for folder in self.folders.values():
            (folder / "cgroup.procs").write_text("0")

    def delegate_controllers(self) -> None:
        """Give the children this cgroup's controllers. v2 allows that only in a cgroup that holds no process."""
        if self.is_unified:
            folder = self.folders[UNIFIED]
            controllers = _available_controllers(folder)
            (folder / "cgroup.subtree_control").write_text(" ".join(f"+{name}" for name in controllers))

    def nearest_with_controllers(self) -> "Cgroup":
        """The cgroup in which a new child gets controllers.

        Under v2 a cgroup has to move its processes into a leaf first. Any other parent may be outside our limits.
        """
        if not self.is_unified:
            return self
        own = self.folders[UNIFIED]
        folder = own.parent if own.name == "init" else own  # as _HAND_DOWN and Docker-in-Docker name it
        _available_controllers(folder)
        if not set((folder / "cgroup.subtree_control").read_text().split()) >= _NEEDED:
            raise SandboxError(_HAND_DOWN.format(folder=folder))
        return Cgroup({UNIFIED: folder})

    def holds_only_this_process(self) -> bool:
        return all(
            (folder / "cgroup.procs").read_text().split() == [str(os.getpid())] for folder in self.folders.values()
        )

    def remove(self) -> bool:
        """Remove it with all below. False while a process is still inside."""
        for folder in self.folders.values():
            for path, _, _ in os.walk(folder, topdown=False):
                with suppress(OSError):
                    Path(path).rmdir()
        return not any(folder.exists() for folder in self.folders.values())

    def dumps(self) -> list[str]:
        return [f"{controllers}:{folder}" for controllers, folder in self.folders.items()]

    @classmethod
    def loads(cls, arguments: list[str]) -> Self:
        return cls({controllers: Path(folder) for controllers, folder in (text.split(":", 1) for text in arguments)})


def _available_controllers(folder: Path) -> list[str]:
    controllers = (folder / "cgroup.controllers").read_text().split()
    if missing := _NEEDED - set(controllers):
        raise SandboxError(f"The cgroup {folder} lacks these controllers: {', '.join(sorted(missing))}.")
    return controllers
