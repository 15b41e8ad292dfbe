"""One site's Kubo in its consortium's private swarm."""

import logging
import shutil
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from bgfl.chain.connection import Connection
from bgfl.chain.membership import swarm_key
from bgfl.ipfs.kubo import KuboClient
from bgfl.ipfs.tunnels import Tunnels
from bgfl.keys.derivation import PeerKey
from bgfl.keys.identity import Identity
from bgfl.protocol.errors import BgflError, UnavailableError
from bgfl.protocol.limits import MIB
from bgfl.services import hosts
from bgfl.services.dialling import dial_sites
from bgfl.services.kubo import Kubo
from bgfl.services.processes import Child

log = logging.getLogger(__name__)

_REDIAL_SECONDS = 1.0
_WRITE_CHECK_SECONDS = 5.0
_ROOM_TO_START = 8 * MIB


class SiteKubo(Kubo):
    """It has the identity that `member`'s card names, and dials the peers that `connection()` lists at the time.

    It dials them over and over, because Kubo itself waits up to ten minutes to retry a peer that was down.
    """

    def __init__(self, repo: Path, member: Identity, connection: Callable[[], Connection], **addresses: Any) -> None:
        super().__init__(repo, swarm_key(connection(), member), peer_key=PeerKey(member), **addresses)
        self._account, self._connection = member.address, connection
        self._stopped = threading.Event()

    def start(self) -> None:
        super().start()
        self._stopped = threading.Event()
        threading.Thread(target=self._keep_dialling, args=(self._stopped,), name="dialling", daemon=True).start()
        threading.Thread(target=self._stop_if_stuck, args=(self._stopped, self._child), daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()
        super().stop()

    def _stop_if_stuck(self, stopped: threading.Event, child: Child) -> None:
        """After one write to a full disk, Kubo's datastore refuses all others. The supervisor starts it afresh."""
        client, failures = KuboClient(self.url), 0
        while not stopped.wait(_WRITE_CHECK_SECONDS):
            try:
                client.check_writable()
                failures = 0
            except UnavailableError as error:
                has_room = shutil.disk_usage(self.repo).free >= _ROOM_TO_START
                if (failures := failures + 1) == 1 and not stopped.is_set():
                    log.warning("%s", error)
                elif has_room:
                    child.stop()
                    return
            except BgflError as error:  # a restart would not cure it
                log.warning("%s", error)
                return

    def _keep_dialling(self, stopped: threading.Event) -> None:
        client, reached = KuboClient(self.url), set[str]()
        tunnels, host = Tunnels(client), hosts.own_address(self._swarm_host)
        while not stopped.is_set():
            with suppress(BgflError):  # the connection file may be half copied
                if (connection := self._connection()).relay:
                    tunnels.offer(self._account, "swarm", self.swarm_port, host)
                before, reached = reached, dial_sites(client, connection, self._account)
                if reached != before:
                    log.info("IPFS at %s has dialled %d of the other sites", self.url, len(reached))
            stopped.wait(_REDIAL_SECONDS)
