"""A self-signed TLS certificate, for a server whose operator has brought none."""

import datetime
import ipaddress
import socket
from collections.abc import Iterable
from pathlib import Path

import psutil
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from bgfl.local.files import PRIVATE, write_atomically

_LIFETIME = datetime.timedelta(days=3650)


def make_self_signed(secret: Path, public: Path, names: Iterable[str]) -> None:
    """Write the key and certificate to `secret`, and the certificate alone, for clients to trust, to `public`.

    It is valid for `names` and for this machine's own name and addresses.
    """
    interfaces = psutil.net_if_addrs().values()
    addresses = {entry.address for entries in interfaces for entry in entries if entry.family == socket.AF_INET}
    all_names = sorted({*names, *addresses, "localhost", socket.gethostname()})
    key = ec.generate_private_key(ec.SECP256R1())
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "BGFL chain")])
    now = datetime.datetime.now(datetime.UTC)
    certificate = (
        x509.CertificateBuilder(subject, subject, key.public_key(), x509.random_serial_number())
        .not_valid_before(now - datetime.timedelta(days=1))
        .not_valid_after(now + _LIFETIME)
        .add_extension(x509.SubjectAlternativeName(map(_general_name, all_names)), critical=False)
        .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
        .sign(key, hashes.SHA256())
        .public_bytes(serialization.Encoding.PEM)
    )
    private = key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    write_atomically(public, certificate)
    write_atomically(secret, private + certificate, PRIVATE)


def _general_name(name: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(name))
    except ValueError:
        return x509.DNSName(name)
