"""One SSH connection, carried by a WebSocket that has passed the gate."""

import asyncio
import shlex
import socket
from collections.abc import Awaitable, Callable
from contextlib import closing, suppress
from functools import cache, partial

import asyncssh
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
from django.utils.crypto import salted_hmac

from jobs.gateway import tunnels
from jobs.gateway.gate import Entry
from jobs.gateway.pods import Pod
from jobs.gateway.ssh.sftp import PodFiles
from jobs.gateway.websockets import Socket, explain, until_first
from jobs.kube.errors import ClusterError
from jobs.kube.exec import STDOUT
from slipway.tunnel import CHUNK, MAX_CHANNELS

_MAX_SESSIONS = 16  # commands at once
_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_IN_USERS_SHELL = 'command -v bash >/dev/null && exec bash -c "$1"; exec sh -c "$1"'
_SSH_FAILED = 255  # an exit status
_NO_RSYNC = "Slipway: this job's image has no rsync. Install it in the image or in `setup`, or copy with `scp -r`."
# Said in the pod, since words that are added as the command ends do not always reach rsync's user.
_REQUIRE_RSYNC = f"command -v rsync >/dev/null || {{ echo {shlex.quote(_NO_RSYNC)} >&2; exit 127; }}; "


@cache
def host_key() -> asyncssh.SSHKey:
    """Derived from the secret key, so that all web processes have the same one."""
    key = Ed25519PrivateKey.from_private_bytes(salted_hmac("slipway.ssh-host-key", "", algorithm="sha256").digest())
    return asyncssh.import_private_key(key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()))


async def serve(client: Socket, entry: Entry) -> None:
    """The host key goes first, so that the client knows it from the portal before ssh meets it."""
    await client.send({"host_key": host_key().export_public_key().decode().strip()})
    near, far = socket.socketpair()
    reader, writer = await asyncio.open_connection(sock=near)

    async def from_client() -> None:
        with suppress(OSError):
            while isinstance(data := await client.receive(), bytes) and not writer.is_closing():
                writer.write(data)
                await writer.drain()

    async def to_client() -> None:
        with suppress(OSError):
            while data := await reader.read(CHUNK):
                await client.send(data)

    async def run_server() -> None:
        with suppress(asyncssh.Error, OSError):
            connection = await _start(far, entry.pod)
            try:
                await connection.wait_closed()
            finally:
                connection.abort()

    with closing(writer):
        await until_first(from_client(), to_client(), run_server())


async def _start(sock: socket.socket, pod: Pod) -> asyncssh.SSHServerConnection:
    return await asyncssh.run_server(
        sock,
        config=None,
        server_factory=partial(_Server, pod),
        server_host_keys=[host_key()],
        process_factory=partial(_session, pod),
        sftp_factory=partial(PodFiles, pod),
        allow_scp=True,
        max_sessions=_MAX_SESSIONS,
        encoding=None,
        line_editor=False,
        agent_forwarding=False,
        gss_host=None,
        # The quickest, and no compression, since this runs on the web process's event loop.
        encryption_algs=["aes128-gcm@openssh.com", "aes256-gcm@openssh.com", "aes128-ctr"],
        compression_algs=None,
    )


class _Server(asyncssh.SSHServer):
    """What it does not override is refused, such as listening on a port or reaching a Unix socket."""

    def __init__(self, pod: Pod) -> None:
        self._pod, self._forwarded = pod, 0

    def begin_auth(self, username: str) -> bool:
        return False  # the gate has checked the user's token

    def connection_requested(
        self, dest_host: str, dest_port: int, orig_host: str, orig_port: int
    ) -> Callable[[asyncssh.SSHReader, asyncssh.SSHWriter], Awaitable[None]]:
        if dest_host not in _LOOPBACK or not 0 < dest_port < 2**16:
            reason = "Slipway forwards only to the replica's own ports, on localhost."
            raise asyncssh.ChannelOpenError(asyncssh.OPEN_ADMINISTRATIVELY_PROHIBITED, reason)
        if self._forwarded >= MAX_CHANNELS:
            reason = f"Slipway forwards up to {MAX_CHANNELS} connections at once."
            raise asyncssh.ChannelOpenError(asyncssh.OPEN_RESOURCE_SHORTAGE, reason)
        self._forwarded += 1
        return partial(self._forward, dest_port)

    async def _forward(self, port: int, reader: asyncssh.SSHReader, writer: asyncssh.SSHWriter) -> None:
        try:
            with suppress(ClusterError, asyncssh.Error, OSError):
                relay = tunnels.relay(self._pod, port, partial(reader.read, CHUNK), partial(_write, writer))
                await until_first(relay, writer.channel.wait_closed())
        finally:
            self._forwarded -= 1
            writer.close()


async def _session(pod: Pod, session: asyncssh.SSHServerProcess) -> None:
    with suppress(asyncssh.Error, OSError):  # the client has gone
        try:
            await until_first(_run(pod, session), session.channel.wait_closed())
        except ClusterError as error:
            _say(session, f"Slipway: {explain(error)}")
            session.exit(_SSH_FAILED)


async def _run(pod: Pod, session: asyncssh.SSHServerProcess) -> None:
    if session.subsystem:
        _say(session, "Slipway has no subsystem but sftp.")
        return session.exit(_SSH_FAILED)
    command = session.command
    if command and command.startswith("rsync "):
        command = _REQUIRE_RSYNC + command
    argv = [] if command is None else ["sh", "-c", _IN_USERS_SHELL, "sh", command]
    columns, rows, *_ = session.term_size
    tty, size = session.term_type is not None, (columns or 80, rows or 24)

    async def pass_input() -> None:
        while True:
            try:
                if not (data := await session.stdin.read(CHUNK)):
                    break
                await process.write(data)
            except asyncssh.TerminalSizeChanged as change:
                await process.resize(change.width, change.height)
            except (asyncssh.BreakReceived, asyncssh.SignalReceived):
                pass  # Kubernetes has no way to pass these on
        if not tty:  # as with sshd, a terminal's input has no end
            await process.close_stdin()
        await session.channel.wait_closed()

    async def pass_output() -> None:
        async for channel, data in process.output():
            await _write(session.stdout if channel == STDOUT else session.stderr, data)
        assert process.exit_status is not None
        session.exit(process.exit_status)

    async with pod.run(argv, tty=tty, size=size, term=session.term_type or "dumb") as process:
        await until_first(pass_input(), pass_output())


async def _write(writer: asyncssh.SSHWriter, data: bytes) -> None:
    writer.write(data)
    await writer.drain()


def _say(session: asyncssh.SSHServerProcess, text: str) -> None:
    session.stderr.write(text.encode() + (b"\n" if session.term_type is None else b"\r\n"))
