"""The TOML file that a site's operator starts a node from."""

import ipaddress
import re
import socket
from pathlib import Path
from typing import Self
from urllib.parse import urlsplit

from pydantic import Field, model_validator

from bgfl.chain.connection import Connection
from bgfl.data.toml_files import read_toml
from bgfl.ipfs.endpoints import ENDPOINT, RELAYED
from bgfl.local.places import CONNECTION
from bgfl.node.site import Site
from bgfl.protocol.errors import InputError


class SiteFile(Site):
    consortium: Path = Field(Path(CONNECTION), description="The connection file.")
    key: Path = Field(description="This node's key file.")
    folder: Path = Field(Path("node"), description="Where the node keeps its own state.")
    ipfs_folder: Path = Field(Path("ipfs"), description="Where the Kubo of `bgfl site` keeps its files.")
    copy_folder: Path = Field(Path("copy"), description="Where `bgfl site` keeps its copy of the chain.")

    @model_validator(mode="after")
    def _check(self) -> Self:
        listed = [each for dataset in self.datasets.values() for each in dataset.publishers if each != "*"]
        for publisher in (*listed, *self.trust.publishers):
            if not re.fullmatch("0x[0-9a-fA-F]{40}", publisher):
                raise ValueError(f"the publisher '{publisher}' is not an address; see `bgfl consortium members`")
        if self.endpoint in (None, "", RELAYED):
            return self
        if not ENDPOINT.fullmatch(str(self.endpoint)):
            raise ValueError(
                "the endpoint is not a URL of a host and a port alone, such as http://node.example.org:7000"
            )
        if not self.port:
            raise ValueError("an endpoint needs a port to listen on")
        return self

    @classmethod
    def load(cls, path: Path) -> Self:
        """Files that it names are found beside it."""
        site = cls.from_user(read_toml(path), str(path))

        def beside(file: Path) -> Path:
            return path.absolute().parent / file.expanduser()

        files = {name: beside(value) for name, value in site if isinstance(value, Path)}
        datasets = {
            name: each.model_copy(update={"path": each.path and beside(each.path)})
            for name, each in site.datasets.items()
        }
        devices = site.devices and site.devices.model_copy(update={"key": beside(site.devices.key)})
        return site.model_copy(update={**files, "datasets": datasets, "devices": devices})


def read_site_file(path: Path, *, may_offer_nothing: bool = False) -> tuple[SiteFile, Connection]:
    """With what the connection file decides filled in, once all that can be checked on this machine has been."""
    site = SiteFile.load(path)
    if not site.datasets and not may_offer_nothing:
        raise InputError(f"{path}: it offers no data; add a table such as [datasets.NAME] with path and publishers")
    for name, dataset in site.datasets.items():
        if dataset.path and not dataset.path.exists():
            raise InputError(f"{path}: the dataset '{name}' is at {dataset.path}, which does not exist")
    connection = Connection.load(site.consortium)
    endpoint = RELAYED if site.endpoint is None and connection.relay and not site.port else site.endpoint
    if endpoint == RELAYED and not connection.relay:
        raise InputError(f"{path}: the consortium has no relay; its founder runs one with `bgfl consortium host`")
    if endpoint is None and site.datasets and not _is_reachable_as(site.host, connection):
        raise InputError(
            f"{path}: other sites cannot reach a node at {site.host}. Set host, port and endpoint, the URL at which "
            f'they can; or set endpoint = "{RELAYED if connection.relay else ""}" for a node with no open port'
        )
    ipfs = site.ipfs if "ipfs" in site.model_fields_set else connection.ipfs
    return site.model_copy(update={"endpoint": endpoint, "ipfs": ipfs}), connection


def _is_reachable_as(host: str, connection: Connection) -> bool:
    """Loopback serves only where the whole consortium is on this machine."""
    try:
        address = ipaddress.ip_address(socket.getaddrinfo(host, None)[0][4][0])
    except OSError, UnicodeError:
        return False
    chain_is_local = urlsplit(connection.rpc).hostname in ("127.0.0.1", "localhost", "::1")
    return not address.is_unspecified and (chain_is_local or not address.is_loopback)
