"""The other Kubos that a key's holder runs. On a testbed those are the sites', which keep the members' updates."""

from collections.abc import Iterable
from pathlib import Path

from bgfl.ipfs.kubo import KuboClient
from bgfl.local.files import write_atomically

_LIST = "site-ipfs.txt"


def list_own_stores(key_folder: Path, urls: Iterable[str]) -> None:
    write_atomically(key_folder / _LIST, "".join(f"{url}\n" for url in urls).encode())


def own_stores(key: Path | None) -> list[KuboClient]:
    if key is None or not key.with_name(_LIST).exists():
        return []
    return [KuboClient(url) for url in key.with_name(_LIST).read_text().split()]
