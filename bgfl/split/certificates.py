"""A site's own certificate authority, and the key file of each machine in the site."""

import datetime
import re
from pathlib import Path
from typing import Annotated

from cryptography import x509
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from pydantic import AfterValidator

from bgfl.local.files import write_atomically
from bgfl.protocol.errors import InputError

EDGE = "edge"
"""The name in the edge server's certificate."""

_AUTHORITY = "site.authority"
_SUBJECT = x509.Name([x509.NameAttribute(x509.NameOID.ORGANIZATION_NAME, "BGFL site")])
_NEVER = datetime.datetime(9999, 12, 31, 23, 59, 59, tzinfo=datetime.UTC)
_ALWAYS = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)  # a small device often has no clock


def _checked(name: str) -> str:
    if name == EDGE or not re.fullmatch("[a-z]([a-z0-9-]{0,61}[a-z0-9])?", name):
        raise ValueError(f"a device's name is a lower-case word with digits or hyphens, other than '{EDGE}'")
    return name


DeviceName = Annotated[str, AfterValidator(_checked)]


def key_file(folder: Path, name: str) -> Path:
    """`name`'s key, its certificate and the site's, in one file. What is missing is made; nothing is replaced."""
    path = folder / f"{name}.pem"
    if not path.exists():
        signer, authority = _authority(folder / f"{_AUTHORITY}.pem")
        key = Ed25519PrivateKey.generate()
        certificate = (
            _draft(x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)]), key, is_authority=False)
            .add_extension(x509.SubjectAlternativeName([x509.DNSName(name)]), critical=False)
            .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()), critical=False)
            .sign(signer, None)
        )
        _save(path, key, certificate, authority)
    return path


def _authority(path: Path) -> tuple[Ed25519PrivateKey, x509.Certificate]:
    if not path.exists():
        new = Ed25519PrivateKey.generate()
        _save(path, new, _draft(_SUBJECT, new, is_authority=True).sign(new, None))
    text = path.read_bytes()
    try:
        key, certificate = serialization.load_pem_private_key(text, None), x509.load_pem_x509_certificate(text)
    except ValueError:
        raise InputError(f"{path} is damaged; restore it, or enrol every device again in a new folder") from None
    assert isinstance(key, Ed25519PrivateKey)
    return key, certificate


def _draft(subject: x509.Name, key: Ed25519PrivateKey, is_authority: bool) -> x509.CertificateBuilder:
    return (
        x509.CertificateBuilder(_SUBJECT, subject, key.public_key(), x509.random_serial_number(), _ALWAYS, _NEVER)
        .add_extension(x509.BasicConstraints(ca=is_authority, path_length=None), critical=True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
    )


def _save(path: Path, key: Ed25519PrivateKey, *certificates: x509.Certificate) -> None:
    pem = serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    write_atomically(path, private + b"".join(certificate.public_bytes(pem) for certificate in certificates), 0o600)
