"""What a site's operator writes: a device's file, and the edge server's section of the site file."""

import re
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field

from bgfl.data.toml_files import read_toml
from bgfl.protocol.base import Record
from bgfl.protocol.trust import CodeTrust
from bgfl.split.certificates import DeviceName

MOST_DEVICES = 64


def host_and_port(address: str) -> tuple[str, int]:
    parts = urlsplit(f"//{address}")
    with suppress(ValueError):
        if re.fullmatch(r"[\w.:%\[\]-]+", address) and parts.hostname and parts.port is not None:
            parts.hostname.encode("idna")
            return parts.hostname, parts.port
    raise ValueError("write an address as HOST:PORT, such as 192.168.1.10:7100")


def address_of(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def _distinct(names: tuple[str, ...]) -> tuple[str, ...]:
    if not 1 <= len(names) == len(set(names)) <= MOST_DEVICES:
        raise ValueError(f"list 1 to {MOST_DEVICES} devices, each once")
    return names


Address = Annotated[str, AfterValidator(lambda address: address_of(*host_and_port(address)))]


class DeviceConfig(Record):
    edge: Address = Field(description="Where the site's edge server listens.")
    key: Path = Field(description="This device's key file.")
    datasets: dict[str, Path] = Field(default_factory=dict, description="Its rows, by the name that tasks ask for.")
    listen: Address | None = Field(
        None, description="Where it serves its neighbours as a helper; if unset it does not."
    )
    share_labels: bool = Field(False, description="Let the edge server hold its labels, as SplitPred 1 and 3 need.")
    trust: CodeTrust = Field(default_factory=CodeTrust)

    @classmethod
    def read(cls, path: Path) -> Self:
        """Files that it names are found beside it."""
        config = cls.from_user(read_toml(path), str(path))
        datasets = {name: path.parent / dataset for name, dataset in config.datasets.items()}
        return config.model_copy(update={"key": path.parent / config.key, "datasets": datasets})


class EdgeConfig(Record):
    listen: Address = Field("127.0.0.1:7100", description="Where the site's devices reach this node.")
    key: Path = Field(description="The edge server's key file.")
    names: Annotated[tuple[DeviceName, ...], AfterValidator(_distinct)] = Field(description="Who may connect.")
    wait: float = Field(
        30, ge=0, le=86_400, description="Seconds to wait for absent devices before joining a task without them."
    )
    silence: float = Field(
        20, ge=1, le=86_400, description="Seconds without an answer after which a device is taken to be down."
    )
