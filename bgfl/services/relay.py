"""The Kubo on a consortium's host, through which sites with no open port reach each other. It stores nothing."""

import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from bgfl.chain.connection import Connection
from bgfl.ipfs.kubo import KuboClient
from bgfl.ipfs.tunnels import Tunnels, peer_id
from bgfl.protocol.errors import BgflError
from bgfl.services.kubo import Kubo

_LOOK_SECONDS = 0.5


class Relay(Kubo):
    """It keeps tunnels to the members that `connection()` lists at the time."""

    def __init__(self, repo: Path, swarm_key: bytes, connection: Callable[[], Connection], **options: Any) -> None:
        super().__init__(repo, swarm_key, **options)
        self._connection = connection
        self._stopped = threading.Event()

    def start(self) -> None:
        super().start()
        self._stopped = threading.Event()
        threading.Thread(target=self._keep_tunnels, args=(self._stopped,), name="tunnels", daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()
        super().stop()

    def _keep_tunnels(self, stopped: threading.Event) -> None:
        tunnels, served = Tunnels(KuboClient(self.url)), dict[str, str]()
        while not stopped.is_set():
            with suppress(BgflError):
                wanted = {
                    account: peer_id(each.peer) for account, each in self._connection().swarm.items() if each.peer
                }
                for account, _ in served.items() - wanted.items():
                    tunnels.close(account)
                    del served[account]
                for account, peer in wanted.items() - served.items():
                    with suppress(BgflError):  # one card with a false peer id must not hold up the rest
                        tunnels.pass_on(account, peer)
                        served[account] = peer
            stopped.wait(_LOOK_SECONDS)
