"""Importing this keeps a TLS connection that breaks from breaking the others of its thread.

Python leaves a socket's error in OpenSSL's queue, and the next read of any socket then fails with
it (python/cpython#148594). In Dask, a worker that hangs up would cut off the client.
"""

import ssl
from contextlib import suppress


class _TidySocket(ssl.SSLSocket):
    def close(self) -> None:
        super().close()
        with suppress(ssl.SSLError):  # no call is meant to empty the queue, but this failure does
            ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).set_ciphers("no such cipher")


ssl.SSLContext.sslsocket_class = _TidySocket
