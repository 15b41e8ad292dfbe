"""Child processes that never outlive their parent, however it ends."""

import contextlib
import fcntl
import os
import re
import shutil
import signal
import subprocess
import sys
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Self, TypeVar

from bgfl.protocol.errors import UnavailableError

# The shell leaves a watchdog behind and becomes the program. The watchdog reads a pipe that only the parent holds
# open, so the kernel wakes it when the parent is gone, and it then kills the program's whole process group.
_UNDER_WATCHDOG = 'exec 3<&0; (read _ <&3; kill -s KILL 0) >/dev/null 2>&1 & exec "$@" </dev/null 3<&-'
_POLL_SECONDS = 0.004
_lifelines: set[int] = set()
T = TypeVar("T")


def _drop_lifelines() -> None:
    """A fork must not keep its parent's children alive."""
    while _lifelines:
        os.close(_lifelines.pop())


os.register_at_fork(after_in_child=_drop_lifelines)


class Child:
    """A running program whose output is appended to `log`, if there is one. Any thread may start or stop one.

    It has a session of its own, so Ctrl-C reaches only the parent, which can stop its children in order.
    """

    def __init__(
        self, name: str, command: Sequence[str | Path], log: Path | None, environment: Mapping[str, str] | None = None
    ) -> None:
        self.name = name
        self.log = log
        with log.open("ab") if log else contextlib.nullcontext() as output:
            self._log_start = output.tell() if output else 0
            watched, lifeline = os.pipe()
            _lifelines.add(lifeline)
            self._lifeline = [lifeline]  # emptied by whichever thread stops the child first
            with os.fdopen(watched) as stdin:
                self._process = subprocess.Popen(
                    ["/bin/sh", "-c", _UNDER_WATCHDOG, name, *command],
                    stdin=stdin,
                    stdout=output,
                    stderr=output,
                    env={**os.environ, **(environment or {})},
                    start_new_session=True,
                )
        self.pid = self._process.pid

    @property
    def running(self) -> bool:
        return self._process.poll() is None

    def output(self) -> str:
        """What this process has written so far."""
        if self.log is None:
            return ""
        with self.log.open("rb") as file:
            file.seek(self._log_start)
            return file.read().decode(errors="replace")

    def wait_for(self, pattern: str, timeout: float = 60) -> re.Match[str]:
        """Wait until the output matches."""
        return self.wait_until(lambda: re.search(pattern, self.output()), timeout)

    def wait_until(self, is_ready: Callable[[], T | None], timeout: float = 60) -> T:
        """Wait for a true result. If the program ends or takes too long, stop it and say why."""
        deadline = time.monotonic() + timeout
        has_ended = False
        try:
            while not (result := is_ready()):
                if has_ended:
                    raise UnavailableError(f"{self.name} could not start: {self._last_words()} (log: {self.log})")
                if time.monotonic() > deadline:
                    raise UnavailableError(f"{self.name} was not ready after {timeout:g} s (log: {self.log})")
                time.sleep(_POLL_SECONDS)
                has_ended = not self.running  # noted before the next look, so that its last output counts
        except BaseException:
            self.stop(grace=0)
            raise
        return result

    def wait(self, timeout: float | None = None) -> int:
        """The exit code, once there is one."""
        return self._process.wait(timeout)

    def stop(self, grace: float = 5) -> None:
        """Ask the program to end, and kill it after `grace` seconds. Whatever it started is killed too."""
        try:
            self._process.terminate()
            self._process.send_signal(signal.SIGCONT)  # a paused process cannot act on the request
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.wait(grace)
        finally:
            self._process.kill()
            self._process.wait()
            with contextlib.suppress(IndexError, KeyError):
                lifeline = self._lifeline.pop()
                _lifelines.remove(lifeline)
                os.close(lifeline)

    def _last_words(self) -> str:
        if self.log and shutil.disk_usage(self.log.parent).free == 0:
            return "the disk is full; free some space and start again"
        lines = self.output().strip().splitlines()
        return lines[-1] if lines else f"it ended with code {self._process.returncode}"


class Service(ABC):
    """A server in a child process, which can be stopped, or killed, and started again."""

    _child: Child | None = None

    @abstractmethod
    def _launch(self) -> Child:
        """Start the server and return once it answers."""

    @property
    def running(self) -> bool:
        return self._child is not None and self._child.running

    @property
    def pid(self) -> int:
        if self._child is None:
            raise UnavailableError(f"{type(self).__name__} has not been started")
        return self._child.pid

    @property
    def log(self) -> Path | None:
        return self._child.log if self._child else None

    def start(self) -> None:
        """Start the server; an earlier process of it, dead or alive, is stopped first."""
        self.stop()
        self._child = self._launch()

    def stop(self) -> None:
        if self._child is not None:
            self._child.stop()

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()


def die_with_peer(line: Connection) -> None:
    """Ends this process as soon as the other end of `line`, over which nothing more is sent, is closed."""
    if sys.platform == "linux":
        # The kernel itself then sends SIGKILL, which also ends a paused process.
        fcntl.fcntl(line, fcntl.F_SETOWN, os.getpid())
        fcntl.fcntl(line, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(line, fcntl.F_SETFL, fcntl.fcntl(line, fcntl.F_GETFL) | os.O_ASYNC)

    def watch() -> None:
        line.poll(None)
        os._exit(1)

    threading.Thread(target=watch, name="parent-watch", daemon=True).start()
