"""Starting many Python processes cheaply: each is a fork of one that has already imported PyTorch."""

import multiprocessing
import multiprocessing.forkserver
import os
import sys
from collections.abc import Callable
from multiprocessing.process import BaseProcess
from typing import Any
from unittest.mock import patch

_CONTEXT = multiprocessing.get_context("forkserver")
_ENVIRONMENT = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "PYTHONSAFEPATH": "1"}


def warm_up() -> None:
    """Returns at once. Call it early, so that the imports overlap with other work."""
    # Each fork runs the program's main script again, which then finds its own imports done.
    _CONTEXT.set_forkserver_preload(["bgfl.testbed.preload", *({"bgfl.cli.main"} & sys.modules.keys())])
    with patch.dict(os.environ, _ENVIRONMENT):
        multiprocessing.forkserver.ensure_running()


def fork(name: str, target: Callable[..., None], *arguments: Any) -> BaseProcess:
    """The fork holds none of this process's data but `arguments`. `target` must call `die_with_parent`."""
    warm_up()
    process = _CONTEXT.Process(target=target, args=arguments, name=name)
    process.start()
    return process
