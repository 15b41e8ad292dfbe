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
from bgfl.local.places import CONNECTION
from bgfl.node.links import ENDPOINT
from bgfl.node.site import Site
from bgfl.protocol.errors import InputError


class SiteFile(Site):
    consortium: Path = Field(Path(CONNECTION), description="The connection file.")
    key: Path = Field(description="This node's key file.")
    folder: Path = Field(Path("node"), description="Where the node keeps its own state.")

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not self.datasets:
            raise ValueError("it offers no data; add a table such as [datasets.NAME] with path and publishers")
        listed = [each for dataset in self.datasets.values() for each in dataset.publishers if each != "*"]
        for publisher in (*listed, *self.trust.publishers):
            if not re.fullmatch("0x[0-9a-fA-F]{40}", publisher):
                raise ValueError(f"the publisher '{publisher}' is not an address; see `bgfl consortium members`")
        if self.endpoint and not ENDPOINT.fullmatch(self.endpoint):
            raise ValueError(
                "the endpoint is not a URL of a host and a port alone, such as http://node.example.org:7000"
            )
        if self.endpoint and not self.port:
            raise ValueError("an endpoint needs a port to listen on")
        return self


def read_site_file(path: Path) -> tuple[SiteFile, Connection]:
    """Files that it names are found beside it."""
    site = SiteFile.from_user(read_toml(path), str(path))

    def beside(file: Path) -> Path:
        return path.absolute().parent / file.expanduser()

    datasets = {
        name: each.model_copy(update={"path": each.path and beside(each.path)}) for name, each in site.datasets.items()
    }
    for name, dataset in datasets.items():
        if dataset.path and not dataset.path.exists():
            raise InputError(f"{path}: the dataset '{name}' is at {dataset.path}, which does not exist")
    connection = Connection.load(beside(site.consortium))
    if site.endpoint is None and not _is_reachable_as(site.host, connection):
        raise InputError(
            f"{path}: other sites cannot reach a node at {site.host}. Set host, port and endpoint, the URL at which "
            'they can; or set endpoint = "" for a node that trains but never leads'
        )
    devices = site.devices and site.devices.model_copy(update={"key": beside(site.devices.key)})
    found = {
        "consortium": beside(site.consortium),
        "key": beside(site.key),
        "folder": beside(site.folder),
        "datasets": datasets,
        "devices": devices,
    }
    own_ipfs = {} if "ipfs" in site.model_fields_set else {"ipfs": connection.ipfs}
    return site.model_copy(update=found | own_ipfs), connection


def _is_reachable_as(host: str, connection: Connection) -> bool:
    """Loopback serves only where the whole consortium is on this machine."""
    try:
        address = ipaddress.ip_address(socket.getaddrinfo(host, None)[0][4][0])
    except OSError, UnicodeError:
        return False
    chain_is_local = urlsplit(connection.rpc).hostname in ("127.0.0.1", "localhost", "::1")
    return not address.is_unspecified and (chain_is_local or not address.is_loopback)
