"""Getting a key file's password from the user."""

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from bgfl.protocol.errors import InputError

if TYPE_CHECKING:
    from bgfl.keys.identity import Identity


def unlock(path: Path) -> Identity:
    from bgfl.keys.keystore import load_identity

    return load_identity(path, password_of(path))


def password_of(path: Path) -> str:
    """A key that has no password, such as a testbed's, opens without one being asked for."""
    from bgfl.keys.keystore import needs_password

    return password_for(path) if needs_password(path) else ""


def new_password(path: Path) -> str:
    if not (password := password_for(path, confirm=True)):
        raise InputError("the password is empty")
    return password


def password_for(path: Path, confirm: bool = False) -> str:
    """BGFL_PASSWORD, or the first line of the file that BGFL_PASSWORD_FILE names, or what the user types."""
    if password := os.environ.get("BGFL_PASSWORD"):
        return password
    if file := os.environ.get("BGFL_PASSWORD_FILE"):
        try:
            return Path(file).read_text(encoding="utf-8-sig").partition("\n")[0]
        except OSError, UnicodeError:
            raise InputError(f"BGFL_PASSWORD_FILE is {file}, which cannot be read as text") from None
    if not sys.stdin.isatty():
        raise InputError(f"{path} needs a password: set BGFL_PASSWORD or BGFL_PASSWORD_FILE, or use a terminal")
    return str(typer.prompt(f"Password for {path}", hide_input=True, confirmation_prompt=confirm, err=True))
