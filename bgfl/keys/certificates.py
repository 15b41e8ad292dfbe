"""Making TLS certificates, and the PEM files that hold them with their keys."""

import ipaddress
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric.ec import EllipticCurvePrivateKey
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from bgfl.local.files import PRIVATE, write_atomically

type Key = Ed25519PrivateKey | EllipticCurvePrivateKey
type Issuer = tuple[Key, x509.Certificate]
# keyCertSign alone, which strict clients demand of an authority.
_SIGNS_CERTIFICATES = x509.KeyUsage(False, False, False, False, False, True, False, False, False)


def certify(
    subject: str, key: Key, valid: tuple[datetime, datetime], hosts: Sequence[str] = (), issuer: Issuer | None = None
) -> x509.Certificate:
    """Without an `issuer` it is self-signed. Without `hosts` it is an authority's."""
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, subject)])
    signer, signer_name = (issuer[0], issuer[1].subject) if issuer else (key, name)
    draft = (
        x509.CertificateBuilder(signer_name, name, key.public_key(), x509.random_serial_number(), *valid)
        .add_extension(x509.BasicConstraints(ca=not hosts, path_length=None), critical=True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
        .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()), critical=False)
    )
    if hosts:
        draft = draft.add_extension(x509.SubjectAlternativeName(map(_general_name, hosts)), critical=False)
    else:
        draft = draft.add_extension(_SIGNS_CERTIFICATES, critical=True)
    return draft.sign(signer, None if isinstance(signer, Ed25519PrivateKey) else hashes.SHA256())


def save_with_key(path: Path, key: Key, *certificates: x509.Certificate) -> None:
    private = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    write_atomically(path, private + b"".join(each.public_bytes(Encoding.PEM) for each in certificates), PRIVATE)


def _general_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)
