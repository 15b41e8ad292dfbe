"""One site's Kubo in its consortium's private swarm."""

import json
import logging
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from bgfl.chain.connection import Connection
from bgfl.chain.membership import swarm_key
from bgfl.ipfs.kubo import KuboClient
from bgfl.keys.derivation import PeerKey
from bgfl.keys.identity import Identity
from bgfl.local.files import PRIVATE, write_atomically
from bgfl.protocol.errors import BgflError
from bgfl.services.kubo import Kubo

log = logging.getLogger(__name__)

_REDIAL_SECONDS = 2.0


class SiteKubo(Kubo):
    """It has the identity that `member`'s card names, and dials the peers that `connection()` lists at the time.

    It dials them over and over, because Kubo itself waits up to ten minutes to retry a peer that was down.
    """

    def __init__(self, repo: Path, member: Identity, connection: Callable[[], Connection], **addresses: Any) -> None:
        super().__init__(repo, swarm_key(connection(), member), **addresses)
        self._key, self._connection = PeerKey(member), connection
        self._stopped = threading.Event()

    def start(self) -> None:
        super().start()
        self._stopped = threading.Event()
        threading.Thread(target=self._keep_dialling, args=(self._stopped,), name="dialling", daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()
        super().stop()

    def _configure(self) -> None:
        config = json.loads((self.repo / "config").read_bytes())
        config["Identity"] = {"PeerID": self._key.id, "PrivKey": self._key.private}
        write_atomically(self.repo / "config", json.dumps(config).encode(), PRIVATE)
        super()._configure()

    def _keep_dialling(self, stopped: threading.Event) -> None:
        client, reached = KuboClient(self.url), set[str]()
        while not stopped.is_set():
            with suppress(BgflError):  # the connection file may be half copied
                peers = [peer for peer in self._connection().ipfs_peers if not peer.endswith(self._key.id)]
                before, reached = reached, client.connect_all(peers)
                if reached != before:
                    log.info("IPFS at %s reaches %d of %d other sites", self.url, len(reached), len(peers))
            stopped.wait(_REDIAL_SECONDS)
