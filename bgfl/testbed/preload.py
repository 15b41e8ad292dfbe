"""Imported by the fork server: whatever every node would otherwise do for itself, in memory that they then share."""

import ctypes
import gc
import importlib
import platform

import torch
from threadpoolctl import threadpool_limits

from bgfl.chain import abi
from bgfl.protocol.base import Record
from bgfl.testbed.rehearsal import rehearse

_MODULES = (
    "bgfl.chain.transactions",
    "bgfl.testbed.faults.attacks",
    "bgfl.testbed.run.devices",
    "bgfl.testbed.nodes",
    "cryptography.hazmat.backends.openssl",
    "encodings.cp437",
    "encodings.idna",
    "pandas.core.arrays.arrow.extension_types",
    "pyarrow.dataset",
    "pyarrow.pandas_compat",
    "pyarrow.parquet",
    "web3",
)
_TRIM_THRESHOLD, _MMAP_THRESHOLD, _ARENA_MAX = -1, -3, -8


def _keep_freed_memory() -> None:
    """glibc would hand each small model's memory back to the kernel, and fault it in again for the next."""
    for option, value in {_TRIM_THRESHOLD: 16 << 20, _MMAP_THRESHOLD: 4 << 20, _ARENA_MAX: 1}.items():
        ctypes.CDLL(None).mallopt(option, value)


def _build(record: type[Record]) -> None:
    for kind in record.__subclasses__():
        kind.model_rebuild()
        _build(kind)


gc.disable()
if platform.libc_ver()[0] == "glibc":
    _keep_freed_memory()
for module in _MODULES:
    importlib.import_module(module)
torch.set_num_threads(1)  # OpenMP's threads do not survive a fork
threadpool_limits(1, "blas")  # a twin has imported NumPy before it could say so in the environment
_build(Record)
abi.load_all()
rehearse()
gc.freeze()
gc.enable()
