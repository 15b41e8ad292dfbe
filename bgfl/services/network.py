"""A consortium's chain and IPFS swarm on this machine, kept in one folder."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Self

from bgfl.chain.connection import Connection
from bgfl.chain.deploy import deploy
from bgfl.keys.identity import Identity
from bgfl.services.gateway import LocalChain
from bgfl.services.kubo import SWARM_KEY_BYTES, Kubo, connect_all
from bgfl.services.processes import Service

CONNECTION = "consortium.json"


class LocalNetwork:
    """Starts what `folder` holds. Where that is nothing, `admin` deploys the contracts on a new chain."""

    connection: Connection

    def __init__(
        self, folder: Path, admin: Identity | None = None, sites: int = 1, block_time: float | None = None
    ) -> None:
        self.folder, self.admin = folder, admin
        self.chain = LocalChain(folder / "chain", admin.address if admin else None, block_time=block_time)
        sites, swarm_key = max(sites, len(list(folder.glob("ipfs/site-*")))), os.urandom(SWARM_KEY_BYTES)
        self.kubos = [Kubo(folder / "ipfs" / f"site-{site + 1}", swarm_key) for site in range(sites)]

    @property
    def services(self) -> dict[str, Service]:
        return {"the chain": self.chain} | {f"{kubo.repo.name}'s IPFS": kubo for kubo in self.kubos}

    def start(self) -> None:
        try:
            with ThreadPoolExecutor() as threads:
                list(threads.map(lambda start: start(), [self._start_chain, *(kubo.start for kubo in self.kubos)]))
            connect_all(self.kubos)
        except BaseException:
            self.stop()
            raise

    def stop(self) -> None:
        with ThreadPoolExecutor() as threads:
            list(threads.map(Service.stop, self.services.values()))

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def _start_chain(self) -> None:
        self.chain.start()
        path = self.folder / CONNECTION
        if self.admin and not path.exists():
            deploy(self.chain.url, self.admin).save(path)
        self.connection = Connection.load(path).model_copy(update={"rpc": self.chain.url})
