"""Each part has one random secret, from which its keys follow. The chain's part holds them all, to admit the keys."""

import secrets
from dataclasses import dataclass
from pathlib import Path

from bgfl.keys.derivation import derive
from bgfl.keys.identity import Identity
from bgfl.local.files import PRIVATE, write_atomically
from bgfl.protocol.errors import InputError
from bgfl.testbed.standing.plan import CHAIN, PUBLISHER, StandingPlan

_SHORTEST = 32


@dataclass(frozen=True)
class Secrets:
    """A folder with a file for each part whose secret is held here."""

    folder: Path

    @classmethod
    def of(cls, part_folder: Path) -> Secrets:
        return cls(part_folder / "secrets")

    def identity(self, part: str, node: str = "") -> Identity:
        return Identity(derive(self.read(part), f"testbed key {node}"))

    def token(self) -> str:
        return derive(self.read(PUBLISHER), "testbed token").hex()

    def read(self, part: str) -> bytes:
        secret = (self.folder / part).read_bytes()
        if len(secret) < _SHORTEST:
            raise InputError(f"{self.folder / part} must hold at least {_SHORTEST} random characters")
        return secret

    def keep(self, part: str, secret: bytes) -> None:
        """A secret that is already there stays."""
        if not (self.folder / part).exists():
            write_atomically(self.folder / part, secret, PRIVATE)


def hand_out_secrets(plan: StandingPlan, root: Path) -> None:
    """`root` has a folder for each part."""
    every = Secrets.of(root / CHAIN)
    for part in plan.parts:
        every.keep(part, secrets.token_hex(_SHORTEST).encode())
        Secrets.of(root / part).keep(part, every.read(part))
