"""A card: what a newcomer sends to the administrator in order to be admitted. It holds no secret."""

import re
from pathlib import Path
from typing import Literal

from pydantic import Field
from pydantic_core import to_json

from bgfl.keys.derivation import PeerKey
from bgfl.keys.identity import Identity
from bgfl.local.files import write_atomically
from bgfl.protocol.base import Record
from bgfl.protocol.errors import InputError, ProtocolError
from bgfl.protocol.settings import Address
from bgfl.protocol.signatures import signer_of

SWARM_PORT = 4001
_HOST = re.compile(r"[A-Za-z0-9]([A-Za-z0-9.-]{0,251}[A-Za-z0-9])?")


def multiaddress(key: PeerKey, host: str | None, port: int) -> str:
    if host is None:
        return f"/p2p/{key.id}"
    check_host(host)
    return f"/{'ip4' if host.replace('.', '').isdigit() else 'dns4'}/{host}/tcp/{port}/p2p/{key.id}"


def check_host(host: str) -> None:
    if not _HOST.fullmatch(host):
        raise InputError(f"'{host}' is neither a host name nor an IPv4 address")


class Card(Record):
    """It is signed, so whoever has checked its address can rely on the rest."""

    format: Literal[1] = 1
    name: str = Field(min_length=1, max_length=64)
    address: Address
    encryption_key: str = Field(pattern="^[0-9a-f]{64}$")
    peer: str | None = Field(None, pattern=rf"^(/(ip4|dns4)/{_HOST.pattern}/tcp/\d{{1,5}})?/p2p/\w{{1,100}}$")
    signature: str = ""
    signed_encryption_key: str = Field("", pattern="^([0-9a-f]{2}){0,128}$")
    """It vouches for itself. Cards of format 1 lack it, and their nodes announce it when they start."""

    @property
    def signed_text(self) -> bytes:
        """Spelled out, since every card that was ever signed depends on it."""
        names = "format", "name", "address", "encryption_key", "peer"
        return to_json({name: getattr(self, name) for name in names} | {"signature": ""})

    @classmethod
    def of(cls, member: Identity, name: str, host: str | None = None, port: int = SWARM_PORT) -> Card:
        """`host` and `port` are where other sites reach this member's Kubo, if they can."""
        fields = {
            "name": name,
            "address": member.address,
            "encryption_key": member.encryption_key.hex(),
            "signed_encryption_key": member.signed_encryption_key.hex(),
            "peer": multiaddress(PeerKey(member), host, port),
        }
        card = cls.from_user(fields, "the card")
        return card.model_copy(update={"signature": member.sign("card", card.signed_text)})

    @classmethod
    def load(cls, path: Path) -> Card:
        try:
            return cls.checked(path.read_bytes(), path)
        except OSError as error:
            raise InputError(f"cannot read the card {path}: {error.strerror}") from None

    @classmethod
    def checked(cls, text: bytes, origin: object) -> Card:
        try:
            card = cls.model_validate_json(text.decode("utf-8-sig"))
            signer = signer_of("card", card.signed_text, card.signature)
        except ValueError, ProtocolError:
            raise InputError(f"{origin} is not a card; its owner makes one with `bgfl keys card`") from None
        if signer != card.address:
            raise InputError(f"{origin} has been changed since its owner signed it; ask for it again")
        return card

    def save(self, path: Path) -> None:
        write_atomically(path, self.model_dump_json(indent=2, exclude_none=True).encode() + b"\n")
