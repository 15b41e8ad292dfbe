"""Started by `LocalChain`, with its settings as JSON. SIGKILL is as safe a way to stop it as any."""

import contextlib
import json
import logging
import os
import resource
import signal
import socket
import ssl
import sys
from functools import partial
from pathlib import Path

from bgfl.net.server import Handler, Server
from bgfl.protocol.errors import BgflError, InputError, UnavailableError
from bgfl.services.sequencer import rpc
from bgfl.services.sequencer.sequencer import Sequencer

_OPEN_FILES = 10_000  # connections count toward the server's limit only after their TLS handshake


def serve(
    folder: str,
    anvil: str,
    admin: str | None,
    host: str,
    port: int,
    block_time: float | None,
    certificate: str | None,
    connection_file: str | None,
) -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with contextlib.suppress(ValueError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, _OPEN_FILES)), hard))
    tls = _tls_context(certificate) if certificate else None
    sequencer = Sequencer(Path(folder), Path(anvil), admin, block_time)
    handle: Handler = partial(rpc.handle, sequencer)
    if connection_file:
        from bgfl.services.front_desk import FrontDesk

        handle = FrontDesk(Path(connection_file), handle).handle
    try:
        try:
            listener = socket.create_server((host, port), backlog=1024)
        except OSError as error:
            raise UnavailableError(f"cannot listen on {host}:{port}: {error.strerror}") from error
        print(
            f"Chain {sequencer.chain_id} is at block {sequencer.head}, on port {listener.getsockname()[1]}.", flush=True
        )
        signal.signal(signal.SIGTERM, lambda *_: _end(sequencer))
        Server(listener, handle, tls).serve_forever()
    finally:
        sequencer.close()


def _end(sequencer: Sequencer) -> None:
    """Without waiting for the requests' threads, which a closed sequencer holds up for good."""
    sequencer.close()
    os._exit(0)


def _tls_context(certificate: str) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    try:
        context.load_cert_chain(certificate)
    except OSError as error:
        raise InputError(f"{certificate} is not a PEM file that holds a private key and its certificate") from error
    return context


if __name__ == "__main__":
    logging.basicConfig(format="%(levelname)s: %(message)s")
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    try:
        serve(**json.loads(sys.argv[1]))
    except (BgflError, OSError) as failure:
        sys.exit(str(failure))
