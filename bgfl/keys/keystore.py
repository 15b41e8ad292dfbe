"""Key files, in Ethereum's keystore format (version 3), which other wallets read and write too."""

import json
import os
import tempfile
from pathlib import Path
from typing import Any

from bgfl.keys.identity import Identity
from bgfl.local.files import PRIVATE, sync_folder, write_atomically
from bgfl.protocol.errors import InputError
from bgfl.protocol.signatures import checksummed

_NO_PASSWORD = "x-no-password"


def save_identity(path: Path, identity: Identity, password: str) -> None:
    """Never replaces a file. An empty password is for testbeds: only the file's mode then protects the key."""
    from eth_keyfile.keyfile import create_keyfile_json

    store = create_keyfile_json(identity.secret, password.encode(), kdf="scrypt", iterations=None if password else 2)
    if not password:
        store[_NO_PASSWORD] = True
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=f".{path.name}.") as folder:
        draft = Path(folder, "key")
        write_atomically(draft, json.dumps(store, indent=2).encode() + b"\n", PRIVATE)
        try:
            os.link(draft, path)  # unlike a rename, it fails if the name is taken
        except FileExistsError:
            raise InputError(f"{path} exists, and a key file is never replaced; choose another name") from None
    sync_folder(path.parent)


def load_identity(path: Path, password: str) -> Identity:
    from eth_keyfile.exceptions import EthKeyfileException, EthKeyfileValueError
    from eth_keyfile.keyfile import decode_keyfile_json

    try:
        return Identity(decode_keyfile_json(_read(path), password.encode()))
    except EthKeyfileValueError:
        raise InputError(f"the password does not open {path}") from None
    except EthKeyfileException, LookupError, TypeError, ValueError, MemoryError:
        raise InputError(f"the key file {path} is damaged; restore it from a copy") from None


def address_in(path: Path) -> str:
    """As the file states it, which takes no password."""
    try:
        return checksummed("0x" + _read(path)["address"].removeprefix("0x"))
    except KeyError, AttributeError, ValueError:
        raise InputError(f"the key file {path} does not state its address") from None


def needs_password(path: Path) -> bool:
    return not _read(path).get(_NO_PASSWORD)


def _read(path: Path) -> dict[str, Any]:
    try:
        store = json.loads(path.read_bytes())
    except OSError as error:
        raise InputError(f"cannot read the key file {path}: {error.strerror}") from None
    except ValueError, RecursionError:
        store = None
    if not isinstance(store, dict) or store.get("version") != 3:
        raise InputError(f"{path} is not a key file; `bgfl keys new` makes one")
    return store
