"""Imported by the fork server: whatever every node would otherwise do for itself, in memory that they then share."""

import gc
import importlib

from bgfl.chain import abi
from bgfl.protocol.base import Record

_MODULES = (
    "bgfl.testbed.attacks",
    "bgfl.testbed.devices",
    "bgfl.testbed.nodes",
    "cryptography.hazmat.backends.openssl",
    "encodings.idna",
    "eth_abi.abi",
    "pandas.core.arrays.arrow.extension_types",
    "pyarrow.dataset",
    "pyarrow.pandas_compat",
    "pyarrow.parquet",
)


def _build(record: type[Record]) -> None:
    for kind in record.__subclasses__():
        kind.model_rebuild()
        _build(kind)


gc.disable()
for module in _MODULES:
    importlib.import_module(module)
_build(Record)
abi.load_all()
gc.freeze()
gc.enable()
