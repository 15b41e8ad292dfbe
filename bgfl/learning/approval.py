"""Which model files this user has supplied or approved on this machine. Any other is run only after asking."""

import re
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import platformdirs

from bgfl.protocol.errors import InputError
from bgfl.protocol.task import code_digest
from bgfl.protocol.trust import UnapprovedCodeError

_in_this_process: set[str] = set()


def approve(digests: Iterable[str]) -> None:
    for digest in map(str.lower, digests):
        if not re.fullmatch("[0-9a-f]{64}", digest):
            raise InputError(f"'{digest:.80}' is not a SHA-256 digest, which has 64 hexadecimal digits")
        _in_this_process.add(digest)
        with suppress(OSError):  # under a read-only home, the approval lasts for this command
            _folder().mkdir(mode=0o700, parents=True, exist_ok=True)
            (_folder() / digest).touch()


def require_approval(code: bytes | None, file: Path) -> None:
    """`file` is where the user can read the code."""
    if code is None or (digest := code_digest(code)) in _in_this_process or (_folder() / digest).is_file():
        return
    problem = f"{file} is Python code that would run with your rights, and you have not approved it"
    if sys.stdin and sys.stdin.isatty() and sys.stderr.isatty():
        print(f"{problem}. Its SHA-256 is {digest}.\nRun it? [y/N] ", end="", file=sys.stderr, flush=True)
        if sys.stdin.readline().strip().lower() in ("y", "yes"):
            approve([digest])
            return
    raise UnapprovedCodeError(f"{problem}. Read it, and then add --approve {digest}")


def _folder() -> Path:
    return platformdirs.user_state_path("bgfl") / "approved-code"
