"""Answering an invitation: a site's key, its site file and its connection file."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import tomlkit

from bgfl.chain.connection import Connection
from bgfl.local.files import write_atomically
from bgfl.node.site_file import SiteFile
from bgfl.protocol.errors import InputError

KEY, CARD = "key.json", "key.card.json"
_NODE_PORT = 7000


def site_file_text(datasets: Mapping[str, Path], publishers: Sequence[str], host: str | None) -> str:
    """`host` is the site's own name, where the others can reach it."""
    values: dict[str, Any] = {"key": KEY}
    if host:
        values |= {"host": "0.0.0.0", "port": _NODE_PORT, "endpoint": f"http://{host}:{_NODE_PORT}"}
    values["datasets"] = {name: {"path": str(path), "publishers": [*publishers]} for name, path in datasets.items()}
    SiteFile.from_user(values, "the command line")
    return tomlkit.dumps({name: value for name, value in values.items() if value})


def adopt(file: Path, given: Connection, key: Path) -> set[str]:
    """Takes the host's connection file for the site's own, and returns the accounts that are new in it."""
    key = key.absolute().relative_to(file.absolute().parent, walk_up=True)  # so that the folder can be moved
    if not file.exists():
        given.model_copy(update={"key": key}).save(file)
        return set(given.swarm)
    own = Connection.load(file)
    if own.chain_id != given.chain_id:
        raise InputError(f"{file} is another consortium's; answer this invitation in a folder of its own")
    given.model_copy(update={"key": key, "ipfs": own.ipfs}).save(file)
    return given.swarm.keys() - own.swarm.keys()


def approve_code(site_file: Path, digest: str) -> None:
    """Keeps the operator's comments and layout."""
    path = site_file.resolve()
    document = tomlkit.parse(path.read_text(encoding="utf-8-sig"))
    document.setdefault("trust", {})
    trust: Any = document["trust"]
    trust.setdefault("code", [])
    trust["code"].append(digest)
    write_atomically(path, tomlkit.dumps(document).encode(), path.stat().st_mode & 0o777)
