import socket
import ssl
from concurrent.futures import ThreadPoolExecutor

import pytest
from distributed import Security

import daskcluster.cli.launch.tls  # noqa: F401


def connected_pair(security):
    client = security.get_connection_args("client")["ssl_context"]
    server = security.get_listen_args("scheduler")["ssl_context"]
    near, far = socket.socketpair()
    with ThreadPoolExecutor() as pool:
        accepted = pool.submit(server.wrap_socket, far, server_side=True)
        return client.wrap_socket(near), accepted.result()


def test_a_broken_connection_leaves_the_others_alone():
    security = Security.temporary()
    gone, broken = connected_pair(security)
    silent, sound = connected_pair(security)
    sound.setblocking(False)
    gone.close()
    with broken, pytest.raises(OSError, match=r"Broken pipe|EOF"):
        broken.send(b"anyone there?")
    with silent, sound, pytest.raises(ssl.SSLWantReadError):
        sound.recv(1)
