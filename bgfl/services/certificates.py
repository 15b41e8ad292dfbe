"""A self-signed TLS certificate, for a server whose operator has brought none."""

import socket
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from pathlib import Path

import psutil
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding

from bgfl.keys.certificates import certify, save_with_key
from bgfl.local.files import write_atomically


def make_self_signed(secret: Path, public: Path, names: Iterable[str]) -> None:
    """`secret` gets the key and certificate, and `public` the latter. It also names this machine and its addresses."""
    interfaces = psutil.net_if_addrs().values()
    addresses = {entry.address for entries in interfaces for entry in entries if entry.family == socket.AF_INET}
    all_names = sorted({*names, *addresses, "localhost", socket.gethostname()})
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    certificate = certify("BGFL chain", key, (now - timedelta(days=1), now + timedelta(days=3650)), all_names)
    write_atomically(public, certificate.public_bytes(Encoding.PEM))
    save_with_key(secret, key, certificate)
