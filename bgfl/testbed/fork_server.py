"""The process that holds the imports, and forks on request. It has one thread, and never holds rows or keys."""

import importlib
import logging
import os
import pickle
import signal
import socket
import sys
import traceback
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import NoReturn

from bgfl.services.processes import die_with_peer

PRELOAD = "bgfl.testbed.preload"


def serve(control: socket.socket) -> None:
    """Each request is one end of a socket pair, over which the fork then hears what to run."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    importlib.import_module(PRELOAD)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # the kernel reaps them
    while lines := socket.recv_fds(control, 1, 1)[1]:
        with Connection(lines[0]) as line:
            if os.fork() == 0:
                control.close()
                end_with(lambda: _obey(line))


def end_with(job: Callable[[], None]) -> NoReturn:
    """A fork must not return into its parent's code, nor run its exit handlers."""
    code = 1
    try:
        job()
        code = 0
    except SystemExit as stop:
        code = stop.code if isinstance(stop.code, int) else 1
    except BaseException:
        traceback.print_exc()
    finally:
        try:
            logging.shutdown()
            sys.stdout.flush()
            sys.stderr.flush()
        finally:
            os._exit(code)


def _obey(line: Connection) -> None:
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    os.set_inheritable(line.fileno(), False)
    line.send(os.getpid())
    sys.path[:], folder, call = line.recv()
    die_with_peer(line)
    os.chdir(folder)
    pickle.loads(call)()  # from the process that started this one


if __name__ == "__main__":
    serve(socket.socket(fileno=int(sys.argv[1])))
