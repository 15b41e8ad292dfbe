"""A site's own certificate authority, and the key file of each machine in the site."""

import re
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

from cryptography import x509
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from pydantic import AfterValidator

from bgfl.keys.certificates import certify, save_with_key
from bgfl.protocol.errors import InputError

EDGE = "edge"
"""The name in the edge server's certificate."""

_AUTHORITY = "site.authority"
_FOR_EVER = datetime(1970, 1, 1, tzinfo=UTC), datetime(9999, 12, 31, 23, 59, 59, tzinfo=UTC)  # devices may lack a clock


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
        save_with_key(path, key, certify(name, key, _FOR_EVER, [name], (signer, authority)), authority)
    return path


def _authority(path: Path) -> tuple[Ed25519PrivateKey, x509.Certificate]:
    if not path.exists():
        new = Ed25519PrivateKey.generate()
        save_with_key(path, new, certify("BGFL site", new, _FOR_EVER))
    text = path.read_bytes()
    try:
        key, certificate = serialization.load_pem_private_key(text, None), x509.load_pem_x509_certificate(text)
    except ValueError:
        raise InputError(f"{path} is damaged; restore it, or enrol every device again in a new folder") from None
    assert isinstance(key, Ed25519PrivateKey)
    return key, certificate
