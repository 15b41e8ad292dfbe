"""Starting many Python processes cheaply: each is a fork of one that has already imported PyTorch."""

import logging
import multiprocessing
import multiprocessing.forkserver
import os
import signal
import sys
from collections.abc import Callable
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any
from unittest.mock import patch

from bgfl.testbed.processes import die_with_parent

_CONTEXT = multiprocessing.get_context("forkserver")
_ENVIRONMENT = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "PYTHONSAFEPATH": "1"}
# glibc would hand each small model's memory back to the kernel, and fault it in again for the next.
_ENVIRONMENT |= {
    "MALLOC_ARENA_MAX": "1",
    "MALLOC_MMAP_THRESHOLD_": str(4 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(16 << 20),
}


def warm_up() -> None:
    """Returns at once. Call it early, so that the imports overlap with other work."""
    # Each fork runs the program's main script again, which then finds its own imports done.
    _CONTEXT.set_forkserver_preload(["bgfl.testbed.preload", *({"bgfl.cli.main"} & sys.modules.keys())])
    with patch.dict(os.environ, _ENVIRONMENT):
        multiprocessing.forkserver.ensure_running()


def fork(name: str, target: Callable[..., None], *arguments: Any) -> BaseProcess:
    """The fork holds none of this process's data but `arguments`. `target` must call `settle_in` first."""
    warm_up()
    process = _CONTEXT.Process(target=target, args=arguments, name=name)
    process.start()
    return process


def settle_in(log: Path, threads: int) -> None:
    """The first call of a fork that writes to `log`, and that only its parent stops."""
    import torch

    die_with_parent()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    log.parent.mkdir(parents=True, exist_ok=True)
    with log.open("ab") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(processName)s: %(message)s", force=True)
    torch.set_num_threads(threads)
