"""A node daemon in a process of its own."""

import logging
from dataclasses import dataclass, field, replace
from multiprocessing.process import BaseProcess
from pathlib import Path

from bgfl.chain.connection import Connection
from bgfl.node.conduct import Conduct
from bgfl.node.daemon import Node
from bgfl.node.site import Site
from bgfl.protocol.errors import BgflError
from bgfl.protocol.identity import Identity
from bgfl.testbed.forking import fork, settle_in
from bgfl.testbed.traffic import FileMeter


@dataclass
class NodeProcess:
    """It can be killed and started again, and then resumes from the chain and its folder."""

    name: str
    identity: Identity
    site: Site
    connection: Connection
    log: Path
    conduct: Conduct = field(default_factory=Conduct)
    threads: int = 1
    _process: BaseProcess | None = None

    @property
    def address(self) -> str:
        return self.identity.address

    @property
    def traffic(self) -> Path:
        return self.site.folder / "traffic"

    @property
    def running(self) -> bool:
        return self._process is not None and self._process.is_alive()

    @property
    def pid(self) -> int:
        assert self._process is not None and self._process.pid is not None
        return self._process.pid

    def start(self) -> None:
        self.stop()
        self.site.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._process = fork(self.name, _serve, replace(self, _process=None))

    def kill(self) -> None:
        """Does not wait. A node has nothing to save first."""
        if self._process is not None:
            self._process.kill()

    def stop(self) -> None:
        self.kill()
        if self._process is not None:
            self._process.join()
            self._process.close()
            self._process = None


def _serve(node: NodeProcess) -> None:
    settle_in(node.log, node.threads)
    try:
        Node(node.site, node.connection, node.identity, replace(node.conduct, meter=FileMeter(node.traffic))).run()
    except BgflError as error:
        logging.error("%s", error)
        raise SystemExit(error.exit_code) from None
