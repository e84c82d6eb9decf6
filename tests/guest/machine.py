"""A Debian 12 guest under QEMU, with systemd and cgroup v2. Making one needs root, on Debian or Ubuntu.

It is emulated, at a tenth of the host's speed or less, and reaches no network. So whatever is slow or downloads is done
beforehand, natively, in a chroot of its root folder.
"""

import os
import shlex
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

from portal.sandbox import cache, processes
from portal.sandbox.services import free_port

USER, PASSWORD = "newcomer", "trial"  # may use sudo, with the password
CHECKOUT = f"/home/{USER}/slipway"
SLOWDOWN = 15

_PROJECT = Path(__file__).parents[2]
_PACKAGES = [
    "systemd",
    "systemd-sysv",
    "dbus",
    "libpam-systemd",
    "udev",
    "kmod",
    "procps",
    "initramfs-tools",
    "linux-image-amd64",
    "openssh-server",
    "sudo",
    "ca-certificates",
    "git",
    "make",
    "python3",
]
_CERTIFICATES = "/etc/ssl/certs/ca-certificates.crt"
_ENV = {"PATH": "/usr/sbin:/usr/bin", "LANG": "C.UTF-8", "DEBIAN_FRONTEND": "noninteractive"}
_ENV |= {"PIP_CERT": _CERTIFICATES, "SSL_CERT_FILE": _CERTIFICATES}
# Without the first two the kernel falls back to a clock that is too slow to emulate.
_KERNEL_OPTIONS = "tsc=reliable clocksource=tsc mitigations=off root=/dev/vda rw console=ttyS0"
_FILES = {
    "etc/hostname": "guest",
    "etc/hosts": "127.0.0.1 localhost guest",
    "etc/systemd/network/lan.network": "[Match]\nName=en*\n[Network]\nAddress=10.0.2.15/24\nGateway=10.0.2.2",
    "etc/systemd/system.conf.d/slow.conf": "[Manager]\nDefaultTimeoutStartSec=1h\nDefaultDeviceTimeoutSec=1h",
    "etc/ssh/sshd_config.d/slow.conf": "LoginGraceTime 0\nMaxSessions 50",
    "usr/sbin/policy-rc.d": "#!/bin/sh\nexit 101",  # packages start no service in the chroot
}


class Root:
    """The guest's root folder, before it boots."""

    def __init__(self, path):
        self.path = path

    @classmethod
    def fresh(cls, folder):
        processes.run("cp", "-a", cache.entry("guest", [_PACKAGES, _FILES], _bootstrap) / "root", folder / "root")
        return cls(folder / "root")

    def __truediv__(self, path):
        return self.path / path.lstrip("/")

    def run(self, script, user="root", check=True):
        """Natively, with the host's network."""
        mounts = 'mount -t proc proc "$0/proc" && mount --rbind /dev "$0/dev" && exec chroot "$0" "$@"'
        apart = ["unshare", "--mount", "--pid", "--fork", "--kill-child", "sh", "-c", mounts, self.path]
        return _run([*apart, "runuser", "-u", user, "--", "sh", "-ec", f"cd; {script}"], check, env=_ENV)

    def install(self, *packages):
        self.run(f"apt-get update -qq; apt-get install -qqy --no-install-recommends {' '.join(packages)}")

    def clone(self):
        """The project's last commit, as the user's."""
        processes.run("git", "clone", "--quiet", "--depth=1", _PROJECT.as_uri(), self / CHECKOUT)
        self.run(f"chown -R {USER}: {CHECKOUT}")


class Guest:
    def __init__(self, folder, port):
        self._folder, self._port = folder, port

    def ssh(self, *options, user=USER):
        """The command, without what is to run. Each user's commands share one connection."""
        settings = ["BatchMode=yes", "StrictHostKeyChecking=no", "UserKnownHostsFile=/dev/null", "LogLevel=ERROR"]
        settings += ["IdentitiesOnly=yes", "ControlMaster=auto", "ControlPersist=yes", f"ControlPath={self._folder}/%r"]
        login = ["-F", "none", "-i", str(self._folder / "key"), "-p", str(self._port), "-l", user]
        return ["ssh", *login, *(f"-o{setting}" for setting in settings), *options, "127.0.0.1"]

    def run(self, script, user=USER, check=True, **options):
        return _run([*self.ssh(user=user), f"sh -ec {shlex.quote(script)}"], check, **options)

    def forward(self, port, local=None):
        """Returns the port on the host's loopback that leads to this one on the guest's."""
        local = local or free_port()
        self.run("true")
        _run(self.ssh("-O", "forward", "-L", f"127.0.0.1:{local}:127.0.0.1:{port}"), check=True)
        return local


@contextmanager
def booted(root, disk="20G"):
    folder, port = root.path.parent, free_port()
    processes.run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / "key")
    for user in ("root", USER):
        root.run(f"mkdir -p .ssh; echo '{(folder / 'key.pub').read_text()}' >.ssh/authorized_keys", user)
    processes.run("mke2fs", "-q", "-t", "ext4", "-O", "^has_journal", "-d", root.path, folder / "disk", disk)
    machine = f"""qemu-system-x86_64 -accel tcg,thread=multi,tb-size=1024 -cpu Westmere -smp 2 -m 8G -nodefaults
        -display none -serial stdio -kernel root/vmlinuz -initrd root/initrd.img -device virtio-rng-pci
        -drive file=disk,format=raw,if=virtio,cache=unsafe
        -nic user,model=virtio-net-pci,restrict=on,hostfwd=tcp:127.0.0.1:{port}-:22"""
    guest, console = Guest(folder, port), folder / "console.log"
    with console.open("w") as log:
        qemu = processes.tethered([*machine.split(), "-append", _KERNEL_OPTIONS], cwd=folder, stdout=log, stderr=log)
    try:
        with qemu:
            processes.wait_until(lambda: qemu.poll() or b"ssh.service" in console.read_bytes(), "boot", 900, console)
            processes.wait_until(lambda: qemu.poll() or not guest.run("true", check=False).returncode, "ssh", 900)
            assert qemu.poll() is None, processes.tail(console)
            yield guest
    finally:
        (folder / "disk").unlink()
        shutil.rmtree(root.path)


def _bootstrap(folder):
    root = Root(folder / "root")
    processes.run("debootstrap", "--variant=minbase", "bookworm", root.path)
    for name, text in _FILES.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(f"{text}\n")
    (root / "usr/sbin/policy-rc.d").chmod(0o755)
    root.run("echo force-unsafe-io >/etc/dpkg/dpkg.cfg.d/quick")
    root.install(*_PACKAGES)
    shutil.copy(os.environ.get("SSL_CERT_FILE", _CERTIFICATES), root / _CERTIFICATES)  # the host may trust a proxy
    root.run(f"useradd -m -s /bin/bash -G sudo {USER}; echo {USER}:{PASSWORD} | chpasswd")
    root.run("systemctl enable systemd-networkd; systemctl mask systemd-networkd-wait-online apt-daily.timer")


def _run(command, check, **options):
    options = options if "input" in options else {"stdin": subprocess.DEVNULL, **options}
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert not (check and result.returncode), f"{command[-1]}\n{result.stdout[-3000:]}\n{result.stderr[-3000:]}"
    return result
