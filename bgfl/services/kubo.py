"""A Kubo node that talks only to the peers it is given."""

import itertools
import json
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from bgfl.ipfs.kubo import KuboClient
from bgfl.keys.derivation import PeerKey
from bgfl.local.files import PRIVATE, write_atomically
from bgfl.protocol.errors import InputError, UnavailableError
from bgfl.services import hosts, tools
from bgfl.services.processes import Child, Service

SWARM_KEY_BYTES = 32

# Applied before every start. Left to itself, Kubo joins the public network.
PRIVATE_SETTINGS: dict[str, Any] = {
    "Addresses.Gateway": [],
    "AutoConf.Enabled": False,
    "AutoNAT.ServiceMode": "disabled",
    "AutoTLS.Enabled": False,
    "Bootstrap": [],
    "DNS.Resolvers": {},
    "Datastore.HashOnRead": True,
    "Discovery.MDNS.Enabled": False,
    "Experimental.Libp2pStreamMounting": True,  # for tunnels, which only the RPC port can open
    "HTTPRetrieval.Enabled": False,
    "Import.FastProvideRoot": False,
    "Internal.Bitswap.BroadcastControl.Enable": False,  # with no routing, asking every peer is how blocks are found
    "Ipns.DelegatedPublishers": [],
    "Plugins.Plugins.telemetry.Config.Mode": "off",
    "Provide.Enabled": False,
    "Routing.DelegatedRouters": [],
    "Routing.Type": "none",
    "Swarm.DisableNatPortMap": True,
    "Swarm.EnableHolePunching": False,
    "Swarm.RelayClient.Enabled": False,
    "Swarm.RelayService.Enabled": False,
    "Swarm.Transports.Network": dict.fromkeys(["QUIC", "Relay", "WebRTCDirect", "WebTransport", "Websocket"], False),
    "Version.SwarmCheckEnabled": False,
}


class Kubo(Service):
    """Runs Kubo on `repo`, which is made if it is new. Nodes with the same 32-byte `swarm_key` form a private swarm.

    A port of 0 takes a free one, which later starts keep. The RPC port (`api_host`) gives full control of the node.
    """

    def __init__(
        self,
        repo: Path,
        swarm_key: bytes | None = None,
        *,
        api_host: str = "127.0.0.1",
        api_port: int = 0,
        swarm_host: str = "127.0.0.1",
        swarm_port: int = 0,
        peer_key: PeerKey | None = None,
    ) -> None:
        if swarm_key is not None and len(swarm_key) != SWARM_KEY_BYTES:
            raise InputError(f"a swarm key has {SWARM_KEY_BYTES} bytes, not {len(swarm_key)}")
        if swarm_key is None and not hosts.resolve(swarm_host).is_loopback:
            raise InputError(f"IPFS needs a swarm key to listen on {swarm_host}, or anyone could join it")
        self.repo = repo.absolute()
        self.api_port = api_port
        self.swarm_port = swarm_port
        self.peer_id = ""
        self._swarm_key, self._peer_key = swarm_key, peer_key
        self._api_host = api_host
        self._swarm_host = swarm_host
        self._peers: list[str] = []

    @property
    def url(self) -> str:
        return f"http://{hosts.local_name(self._api_host)}:{self.api_port}"

    @property
    def peer(self) -> str:
        """The multiaddress that other nodes on this machine connect to."""
        return f"/ip4/{hosts.own_address(self._swarm_host)}/tcp/{self.swarm_port}/p2p/{self.peer_id}"

    def connect(self, peer: str) -> None:
        """Connect to `peer` now, and after every restart."""
        if peer not in self._peers:
            self._peers.append(peer)
        KuboClient(self.url).connect(peer)

    def _launch(self) -> Child:
        try:
            self.repo.mkdir(mode=0o700, parents=True, exist_ok=True)
            if not (self.repo / "config").exists():
                self._initialise()
            self._configure()
            child = self._run(self.repo, "daemon", "--migrate=false")
        except OSError as error:
            raise UnavailableError(f"cannot keep an IPFS store in {self.repo}: {error.strerror}") from error
        except (ValueError, KeyError) as error:
            raise UnavailableError(f"{self.repo / 'config'} is damaged; restore it from a backup") from error
        ready = child.wait_for(r"(?s)Swarm listening on \S+:(\d+) .*RPC API server listening on \S+/(\d+).*is ready")
        self.swarm_port, self.api_port = int(ready[1]), int(ready[2])
        KuboClient(self.url).connect_all(self._peers)
        return child

    def _run(self, repo: Path, *arguments: str) -> Child:
        environment = {
            "IPFS_PATH": str(repo),
            "IPFS_TELEMETRY": "off",
            "LIBP2P_FORCE_PNET": "1" if self._swarm_key else "",
        }
        return Child("IPFS", [tools.find("ipfs"), *arguments], self.repo / "kubo.log", environment)

    def _initialise(self) -> None:
        """Build the store aside and move its config in last, so that an interrupted start is simply repeated."""
        draft = self.repo / "draft"
        shutil.rmtree(draft, ignore_errors=True)
        child = self._run(draft, "init", "--empty-repo", "--profile", "test")
        child.wait_for("peer identity")
        exit_code = child.wait()
        child.stop()
        if exit_code:
            raise UnavailableError(f"could not make an IPFS store in {self.repo} (log: {child.log})")
        for path in sorted(draft.iterdir(), key=lambda path: path.name == "config"):
            if not (self.repo / path.name).exists():
                path.rename(self.repo / path.name)
        shutil.rmtree(draft)

    def _configure(self) -> None:
        config = json.loads((self.repo / "config").read_bytes())
        if self._peer_key:
            config["Identity"] = {"PeerID": self._peer_key.id, "PrivKey": self._peer_key.private}
        self.peer_id = config["Identity"]["PeerID"]
        addresses = {
            "Addresses.API": [f"/ip4/{hosts.resolve(self._api_host)}/tcp/{self.api_port}"],
            "Addresses.Swarm": [f"/ip4/{hosts.resolve(self._swarm_host)}/tcp/{self.swarm_port}"],
            # A peer at the far end of a tunnel seems to be on this machine, and would be told its loopback's ports.
            "Addresses.NoAnnounce": ["/ip4/127.0.0.0/ipcidr/8"] if self._peer_key else [],
        }
        for name, value in (PRIVATE_SETTINGS | addresses).items():
            *sections, key = name.split(".")
            table = config
            for section in sections:
                table[section] = table.get(section) or {}
                table = table[section]
            table[key] = value
        for mount in config["Datastore"]["Spec"]["mounts"]:
            if mount["type"] == "flatfs":
                mount["sync"] = True
        write_atomically(self.repo / "config", json.dumps(config, indent=2).encode(), PRIVATE)
        if self._swarm_key:
            write_swarm_key(self.repo / "swarm.key", self._swarm_key)


def write_swarm_key(path: Path, key: bytes) -> None:
    write_atomically(path, f"/key/swarm/psk/1.0.0/\n/base16/\n{key.hex()}".encode(), PRIVATE)


def connect_all(nodes: Sequence[Kubo]) -> None:
    """Connect each pair from both ends, so that whichever of them restarts is back in the swarm at once."""
    for node, other in itertools.permutations(nodes, 2):
        node.connect(other.peer)
