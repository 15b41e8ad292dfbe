"""A consortium's host: the one machine that every site can reach. It runs the chain and the relay.

Its certificate and its relay's identity follow from the key that set it up, so a host that is restored with that key
is the same host to the sites. It keeps no account's key unlocked, and restarts without a password.
"""

from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding
from pydantic import Field

from bgfl.chain import membership
from bgfl.chain.connection import Connection
from bgfl.chain.deploy import deploy
from bgfl.keys.cards import check_host, multiaddress
from bgfl.keys.certificates import certify, save_with_key
from bgfl.keys.derivation import PeerKey, derive
from bgfl.keys.identity import Identity
from bgfl.local.files import PRIVATE, write_atomically
from bgfl.local.places import CONNECTION
from bgfl.protocol.base import Record
from bgfl.protocol.errors import InputError
from bgfl.services import hosts, journal_copies
from bgfl.services.gateway import LocalChain
from bgfl.services.relay import Relay
from bgfl.services.sequencer.journal import has_entries, require_entries
from bgfl.services.supervising import Supervisor

_CERTIFICATE_LIFE = timedelta(days=3650)


class _Secrets(Record):
    own: str = Field(pattern="^[0-9a-f]{64}$")
    swarm: str = Field(pattern="^[0-9a-f]{64}$")


class Host:
    """`name` is what the sites dial, and `listen` the address to listen on. All its files lie in `folder`."""

    def __init__(self, folder: Path, name: str, listen: str, port: int, relay_port: int) -> None:
        check_host(name)
        self.file, self._chain_folder, self._relay_folder = folder / CONNECTION, folder / "chain", folder / "relay"
        self._name, self._listen, self._port, self._relay_port = name, listen, port, relay_port
        self._url = f"https://{name}:{port}"
        self._tls, self._secrets = self._chain_folder / "tls-secret.pem", self._relay_folder / "secrets.json"

    @property
    def is_new(self) -> bool:
        return not self.file.exists() and not has_entries(self._chain_folder / "journal")

    @property
    def needs_key(self) -> bool:
        return not (self.file.exists() and self._secrets.exists())

    def check_has_chain(self) -> None:
        if self.file.exists():
            require_entries(self._chain_folder / "journal")

    def restore(self, copy: Path, key: Identity) -> int:
        """From the folder that a site keeps. Returns the last block's number."""
        connection = Connection.load(copy / CONNECTION)
        self._swarm_key(connection, key, copy / "journal")
        block = journal_copies.restore(copy / "journal", self._chain_folder)
        if not self.file.exists():
            connection.for_others().save(self.file)
        return block

    def set_up(self, key: Identity) -> None:
        """Founds the consortium if there is none, with `key` as its administrator's. An interruption does no harm."""
        own = derive(key.secret, f"host {self._name}")
        if not self.file.exists():
            certificate = self._certify(own, None)
            with self._chain(key.address) as chain:
                founded = deploy(chain.url, key, certificate, founding=True)
            founded.model_copy(update={"rpc": self._url}).save(self.file)
        swarm = self._swarm_key(Connection.load(self.file), key, self._chain_folder / "journal")
        self._relay_folder.mkdir(mode=0o700, exist_ok=True)
        write_atomically(self._secrets, _Secrets(own=own.hex(), swarm=swarm.hex()).to_bytes(), PRIVATE)

    def start(self, supervisor: Supervisor) -> Connection:
        """The relay starts first, so that members who find the chain back can reach their leaders too."""
        secrets, before = _Secrets.from_bytes(self._secrets.read_bytes()), Connection.load(self.file)
        own, pinned = bytes.fromhex(secrets.own), before.certificate if before.rpc == self._url else None
        peer_key = PeerKey(Identity(own))
        addresses = {
            "rpc": self._url,
            "certificate": pinned if pinned and self._tls.exists() else self._certify(own, pinned),
            "relay": multiaddress(peer_key, self._name, self._relay_port),
        }
        if (connection := before.model_copy(update=addresses)) != before:
            connection.save(self.file)
        relay = Relay(
            self._relay_folder,
            bytes.fromhex(secrets.swarm),
            lambda: Connection.load(self.file),
            swarm_host=self._listen,
            swarm_port=self._relay_port,
            peer_key=peer_key,
        )
        supervisor.start("the relay", relay)
        supervisor.start("the chain", self._chain(None))
        return connection

    def _chain(self, admin: str | None) -> LocalChain:
        file = self.file.absolute()
        return LocalChain(self._chain_folder, admin, self._listen, self._port, tls_file=self._tls, connection_file=file)

    def _certify(self, own: bytes, pinned: str | None) -> str:
        """The certificate that members have pinned is kept, if it is for this host's key."""
        key, now = Ed25519PrivateKey.from_private_bytes(derive(own, "TLS key")), datetime.now(UTC)
        certificate = x509.load_pem_x509_certificate(pinned.encode()) if pinned else None
        if certificate is None or certificate.public_key() != key.public_key():
            names = sorted({self._name, hosts.local_name(self._listen)})
            certificate = certify("BGFL host", key, (now - timedelta(days=1), now + _CERTIFICATE_LIFE), names)
        self._chain_folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        save_with_key(self._tls, key, certificate)
        return certificate.public_bytes(Encoding.PEM).decode()

    @staticmethod
    def _swarm_key(connection: Connection, key: Identity, journal: Path) -> bytes:
        if journal_copies.administrator(journal).lower() == key.address.lower():
            return membership.founders_swarm_key(connection, key)
        if key.address not in connection.swarm:
            raise InputError(f"the key is {key.address}, which is neither the administrator's nor a member's")
        return membership.swarm_key(connection, key)
