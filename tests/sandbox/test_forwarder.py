import socket

import pytest

from portal.sandbox.root.forwarder import CUT, HANG, forward


@pytest.fixture
def link(listener):
    """A client and a server with the forwarder between them, and the fault that it obeys."""
    fault = [""]
    with socket.create_server(("127.0.0.1", 0)) as target:
        forward(listener, target.getsockname(), lambda: fault[0])
        with socket.create_connection(listener.getsockname(), timeout=10) as client, target.accept()[0] as server:
            yield client, server, fault


def test_a_cut_closes_a_quiet_connection(link):
    client, _, fault = link
    fault[0] = CUT
    assert client.recv(1) == b""


def test_a_hang_holds_bytes_back_until_it_is_mended(link):
    client, server, fault = link
    fault[0] = HANG
    client.sendall(b"late")
    server.settimeout(0.3)
    with pytest.raises(TimeoutError):
        server.recv(4)
    fault[0] = ""
    server.settimeout(10)
    assert server.recv(4) == b"late"
