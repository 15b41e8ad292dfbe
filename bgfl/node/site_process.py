"""All that a site runs, kept alive by one process: its Kubo, its node, and its copy of the chain."""

import logging
import os
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import NoReturn
from urllib.parse import urlsplit

from bgfl.chain.connection import Connection
from bgfl.keys.cards import Card
from bgfl.keys.identity import Identity
from bgfl.net.routes import is_loopback
from bgfl.node.site_file import SiteFile
from bgfl.node.site_setup import CARD, adopt
from bgfl.node.site_watch import SiteWatch
from bgfl.protocol.errors import InputError, UnavailableError
from bgfl.services.host_copy import HostCopy
from bgfl.services.invitations import HostClient
from bgfl.services.processes import Child, Service
from bgfl.services.site_kubo import SiteKubo
from bgfl.services.supervising import Supervisor

log = logging.getLogger(__name__)

_LOOK_SECONDS = 0.5
_ADMISSION_SECONDS = 2


class _Node(Service):
    """A process of its own, so that a task's code or a lack of memory cannot take the supervisor with it."""

    def __init__(self, site_file: Path, password: str) -> None:
        self._site_file, self._password = site_file, password

    @property
    def is_refused(self) -> bool:
        """Whether it ended for a cause that only its operator or the administrator can mend."""
        return self._child is not None and not self.running and self._child.wait() == InputError.exit_code

    def _launch(self) -> Child:
        command = [sys.executable, "-P", "-m", "bgfl", "node", os.fspath(self._site_file.absolute())]
        return Child("the node", command, None, {"BGFL_PASSWORD": self._password})


class SiteProcess:
    def __init__(self, path: Path, site: SiteFile, identity: Identity, password: str) -> None:
        self._site, self._identity = site, identity
        self._watch, self._node = SiteWatch(path, site), _Node(path, password)
        self._copy = HostCopy(site.copy_folder, self._connection)

    def run(self) -> NoReturn:
        self._wait_for_admission()
        kubo, stopped = self._kubo(), threading.Event()
        try:
            with Supervisor() as supervisor:
                supervisor.start("IPFS", kubo)
                threading.Thread(target=self._copy.keep, args=(stopped,), name="copy", daemon=True).start()
                log.info("IPFS is at %s%s", kubo.url, "" if self._site.datasets else ". With no data, no node runs")
                self._supervise(supervisor, kubo)
        finally:
            stopped.set()

    def _connection(self) -> Connection:
        return Connection.load(self._site.consortium)

    def _wait_for_admission(self) -> None:
        connection, card, said = self._connection(), self._site.key.with_name(CARD), ""
        while connection.relay and self._identity.address not in connection.swarm:
            try:
                host = HostClient.of(connection)
                if self._identity.address in (latest := host.connection()).swarm:
                    adopt(self._site.consortium, connection.model_copy(update={"swarm": latest.swarm}), self._site.key)
                    return log.info("admitted, to a consortium of %d members", len(latest.swarm))
                host.leave_card(Card.load(card))
                news = f"waiting for the founder to admit {self._identity.address}"
            except UnavailableError as error:
                news = str(error)
            if said != (said := news):
                log.info("%s", news)
            time.sleep(_ADMISSION_SECONDS)
            connection = self._connection()
        return None

    def _kubo(self) -> SiteKubo:
        site, api = self._site, urlsplit(self._site.ipfs)
        if api.scheme != "http" or not is_loopback(api.hostname or "") or not api.port:
            raise InputError("the site's `ipfs` is no port of this machine; with a Kubo of your own, run `bgfl node`")
        place = self._connection().swarm.get(self._identity.address)
        swarm = (
            {"swarm_host": site.host, "swarm_port": int(place.address.split("/")[4])} if place and place.address else {}
        )
        return SiteKubo(site.ipfs_folder, self._identity, self._copy.with_newcomers, api_port=api.port, **swarm)

    def _supervise(self, supervisor: Supervisor, kubo: SiteKubo) -> NoReturn:
        has_node, started_with = False, self._whereabouts()
        while not self._node.is_refused:
            if not has_node and (has_node := bool(self._watch.current().datasets)):
                supervisor.start("the node", self._node)
            with suppress(InputError):  # the file may be half copied
                if started_with != (started_with := self._whereabouts()):
                    log.info("the consortium has a new host or new contracts, so IPFS and the node start again")
                    kubo.start()  # its tunnels lead to the former relay
                    if has_node:
                        self._node.start()
            supervisor.revive()
            supervisor.rotate_logs()
            time.sleep(_LOOK_SECONDS)
        raise InputError("the site stops, since its node cannot run; the error above says why")

    def _whereabouts(self) -> object:
        return self._connection().model_dump(exclude={"swarm"})
