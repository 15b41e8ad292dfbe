"""The connection file: all that a participant needs to find one consortium."""

import re
from pathlib import Path

from pydantic import Field

from bgfl.local.files import PRIVATE, write_atomically
from bgfl.protocol.base import FORMAT, Format, Record
from bgfl.protocol.errors import InputError
from bgfl.protocol.messages import Scope

DEFAULT_IPFS = "http://127.0.0.1:5001"


class Invitation(Record):
    """A member's place in the consortium's private IPFS swarm."""

    key: str = Field(pattern="^([0-9a-f]{2})+$")
    """The swarm's key, sealed so that only this member can read it."""
    peer: str | None = None
    """Its Kubo's multiaddress, which is `/p2p/ID` alone if other sites cannot dial it."""

    @property
    def address(self) -> str | None:
        return self.peer if self.peer and not self.peer.startswith("/p2p/") else None


class FormerContracts(Record):
    """Those of format 1, which hold the first `tasks` tasks. What they say after `last_block` does not count."""

    consortium: str
    release: str
    aggregation: str
    first_block: int
    last_block: int
    tasks: int
    retired: int
    """When, in the chain's time."""


class Connection(Record):
    """It can be handed to every member, unless a password in one of its URLs is not for them."""

    format: Format = FORMAT
    rpc: str = Field(pattern="^https?://")
    chain_id: int
    consortium: str
    release: str
    aggregation: str
    first_block: int
    former: FormerContracts | None = None
    certificate: str | None = None
    """PEM to trust for `rpc`, where its certificate is not from a public authority."""
    swarm: dict[str, Invitation] = Field(default_factory=dict)
    """By each member's address."""
    relay: str | None = None
    """The multiaddress of the Kubo on the consortium's host, through which sites with no open port are reached."""
    ipfs: str = Field(default=DEFAULT_IPFS, pattern="^https?://")
    """The RPC port of the reader's own Kubo."""
    key: Path | None = None
    """The key file to act with when none is given. In the file it may be relative to the file's folder."""

    @property
    def ipfs_peers(self) -> tuple[str, ...]:
        return tuple(each.address for each in self.swarm.values() if each.address)

    @property
    def holds_password(self) -> bool:
        return any(re.match("https?://[^/]*@", url) for url in (self.rpc, self.ipfs))

    @classmethod
    def load(cls, path: Path) -> Connection:
        try:
            connection = cls.model_validate_json(path.read_text(encoding="utf-8-sig"))
        except OSError as error:
            raise InputError(f"cannot read the connection file {path}: {error.strerror}") from None
        except ValueError:
            raise InputError(f"{path} is not a connection file that this release can read") from None
        return connection.model_copy(update={"key": connection.key and path.absolute().parent / connection.key})

    def save(self, path: Path) -> None:
        text = self.model_dump_json(indent=2, exclude_none=True).encode() + b"\n"
        write_atomically(path, text, PRIVATE if self.holds_password else 0o644)

    def for_others(self) -> Connection:
        """Without what applies to one machine alone."""
        return self.model_copy(update={"key": None, "ipfs": DEFAULT_IPFS})

    def contracts_of(self, task: int) -> Connection | FormerContracts:
        return self.former if self.former and task <= self.former.tasks else self

    def scope(self, task: int) -> Scope:
        contracts = self.contracts_of(task)
        version = self.format if contracts is self else 1
        return Scope(format=version, chain=self.chain_id, contract=contracts.aggregation, task=task)


def addresses_of(contracts: Connection | FormerContracts) -> list[str]:
    return [contracts.consortium, contracts.release, contracts.aggregation]
