"""What a site's operator decides: where its node listens, which data it offers, and whom it trusts."""

from pathlib import Path
from typing import Self

from pydantic import Field, model_validator

from bgfl.data.cells import name_key
from bgfl.protocol.appfl_settings import Guarantee
from bgfl.protocol.base import Record
from bgfl.protocol.trust import CodeTrust, is_listed
from bgfl.split.config import EdgeConfig


class Dataset(Record):
    path: Path | None = Field(None, description="Left out if the site's devices hold the rows.")
    publishers: tuple[str, ...] = Field(description='The addresses whose tasks may train on it, or "*" for all.')
    budget: Guarantee | None = Field(
        default=None, description="The privacy that all tasks together may cost it. Only private tasks are then joined."
    )
    open_updates: bool = Field(False, description="Also join tasks in which all members can read this site's updates.")
    min_rows: int = Field(10, ge=2, description="No statistic or score that leaves the site covers fewer rows.")
    columns: tuple[str, ...] | None = Field(None, description="The columns that tasks may use; by default all.")

    @property
    def offered_columns(self) -> set[str] | None:
        return None if self.columns is None else set(map(name_key, self.columns))

    def allows(self, publisher: str) -> bool:
        return "*" in self.publishers or is_listed(publisher, self.publishers)


class Site(Record):
    folder: Path = Field(description="Where the node keeps its own state.")
    ipfs: str = Field("http://127.0.0.1:5001", description="The RPC port of this site's own Kubo.")
    host: str = Field("127.0.0.1", description="The address to listen on for members.")
    port: int = Field(0, ge=0, le=65_535, description="0 takes a free one.")
    endpoint: str | None = Field(
        None, description='The URL at which other nodes reach this one; "" if they cannot, and then it never leads.'
    )
    position: tuple[float, float] = Field((0, 0), description="Roughly where the site is, in kilometres.")
    compute: float | None = Field(None, gt=0, le=4e6, description="GFLOPS; measured if left out.")
    datasets: dict[str, Dataset] = Field(default_factory=dict)
    trust: CodeTrust = Field(default_factory=CodeTrust)
    devices: EdgeConfig | None = None

    @model_validator(mode="after")
    def _check_datasets(self) -> Self:
        for name, dataset in self.datasets.items():
            if dataset.path is None and self.devices is None:
                raise ValueError(f"the dataset '{name}' needs a path, or the site needs [devices] that hold it")
        return self
