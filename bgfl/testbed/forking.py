"""Starting many Python processes cheaply: each is a fork of one that has already imported PyTorch."""

import importlib
import logging
import multiprocessing
import multiprocessing.forkserver
import os
import signal
from collections.abc import Callable, Sequence
from itertools import pairwise
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any
from unittest.mock import patch

from bgfl.testbed.processes import die_with_parent

_CONTEXT = multiprocessing.get_context("forkserver")
_PRELOAD = "bgfl.testbed.preload"
_ENVIRONMENT = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "PYTHONSAFEPATH": "1"}


def warm_up() -> None:
    """Starts the fork server as a new program, and returns at once."""
    _CONTEXT.set_forkserver_preload([_PRELOAD])
    with patch.dict(os.environ, _ENVIRONMENT):
        multiprocessing.forkserver.ensure_running()


def warm_up_as_twin(*modules: str) -> None:
    """Makes the fork server a fork of this process, so that the two share their 200 MiB of imports.

    Call it before any thread is started, and before any data or key is read: every node will hold what this holds.
    """
    with patch.dict(os.environ, _ENVIRONMENT):
        import torch

        for module in (*modules, _PRELOAD):
            importlib.import_module(module)
    with patch("multiprocessing.util.spawnv_passfds", _run_in_a_fork):
        warm_up()
    torch.set_num_threads(os.cpu_count() or 1)


def _run_in_a_fork(_python: str, arguments: Sequence[str], descriptors: Sequence[int]) -> int:
    """What `python -c CODE` would do, with only these files open."""
    if pid := os.fork():
        return pid
    try:
        for below, above in pairwise(sorted({0, 1, 2, *descriptors, os.sysconf("SC_OPEN_MAX")})):
            os.closerange(below + 1, above)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        exec(arguments[-1], {})
    finally:
        os._exit(0)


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
