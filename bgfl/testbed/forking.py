"""Starting many Python processes cheaply: each is a fork of one that has already imported PyTorch."""

import importlib
import logging
import os
import pickle
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from multiprocessing import Pipe
from pathlib import Path

import psutil

from bgfl.protocol.errors import BgflError, UnavailableError
from bgfl.testbed import fork_server

_ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
_REAPING_SECONDS = 10


class _ForkServer:
    """The server ends when this process does, and with it the control socket."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._control: socket.socket | None = None
        self._program: subprocess.Popen[bytes] | None = None

    def start_as_program(self) -> None:
        with self._lock:
            if self._control is None:
                self._control, theirs = socket.socketpair()
                with theirs:
                    self._program = subprocess.Popen(
                        [sys.executable, "-P", "-m", fork_server.__name__, str(theirs.fileno())],
                        stdin=subprocess.DEVNULL,
                        pass_fds=[theirs.fileno()],
                        env=os.environ | _ONE_THREAD,
                    )

    def start_as_twin(self) -> None:
        self._control, theirs = socket.socketpair()
        sys.stdout.flush()
        with theirs:
            if os.fork() == 0:
                os.closerange(3, theirs.fileno())
                os.closerange(theirs.fileno() + 1, os.sysconf("SC_OPEN_MAX"))
                fork_server.end_with(partial(fork_server.serve, theirs))

    def hand_over(self, descriptor: int) -> None:
        """One that has died is started again."""
        with self._lock:
            if self._control is not None:
                with suppress(ConnectionError):
                    socket.send_fds(self._control, [b"f"], [descriptor])
                    return
                self._control.close()
                self._control = None
            self.start_as_program()
            self.hand_over(descriptor)


_server = _ForkServer()


def warm_up() -> None:
    """Starts the fork server as a new program, unless there is one, and returns at once."""
    _server.start_as_program()


def warm_up_as_twin(*modules: str) -> None:
    """Makes the fork server a fork of this process, so that the two share their imports.

    Call it before any thread is started, and before any data or key is read: every node will hold what this holds.
    """
    unset = {name: value for name, value in _ONE_THREAD.items() if name not in os.environ}
    os.environ.update(unset)
    import torch

    for module in (*modules, fork_server.PRELOAD):
        importlib.import_module(module)
    _server.start_as_twin()
    for name in unset:
        del os.environ[name]
    torch.set_num_threads(os.process_cpu_count() or 1)


class Fork:
    """Runs `job` in a process that holds no other data of this one's, writes to `log`, and never outlives this one."""

    def __init__(self, name: str, job: Callable[[], None], log: Path, threads: int = 1) -> None:
        call = pickle.dumps(partial(_settle_in, name, job, log, threads))
        self._line, theirs = Pipe()
        with theirs:
            _server.hand_over(theirs.fileno())
        try:
            self.pid: int = self._line.recv()
            self._process = psutil.Process(self.pid)
            self._line.send((sys.path, Path.cwd(), call))
        except EOFError, ConnectionError, psutil.NoSuchProcess:
            raise UnavailableError(f"{name} could not start: the fork server failed, and has said why above") from None

    @property
    def running(self) -> bool:
        with suppress(psutil.NoSuchProcess):
            return self._process.is_running() and self._process.status() != psutil.STATUS_ZOMBIE
        return False

    def kill(self) -> None:
        """Does not wait."""
        with suppress(psutil.NoSuchProcess):
            self._process.send_signal(signal.SIGKILL)

    def stop(self) -> None:
        self.kill()
        with suppress(psutil.TimeoutExpired):
            self._process.wait(_REAPING_SECONDS)  # its threads hold its ports and locks until the last has gone
        self._line.close()


def _settle_in(name: str, job: Callable[[], None], log: Path, threads: int) -> None:
    import torch

    log.parent.mkdir(parents=True, exist_ok=True)
    with log.open("ab") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
    logging.basicConfig(level=logging.INFO, format=f"%(asctime)s %(levelname)s {name}: %(message)s", force=True)
    torch.set_num_threads(threads)
    try:
        job()
    except BgflError as error:
        logging.error("%s", error)
        raise SystemExit(error.exit_code) from None
