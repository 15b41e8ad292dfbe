"""Keeps a reader up with the chain, for many requests at once. Nothing is stored: a restart reads it all again."""

import threading

from bgfl.chain.reader import Reader
from bgfl.protocol.errors import BgflError, UnavailableError

_POLL_SECONDS = 0.25
_PATIENCE_SECONDS = 10


class Index:
    def __init__(self, reader: Reader) -> None:
        self.fault: str | None = None
        """Why the latest poll failed."""
        self.stopped = threading.Event()
        self._reader = reader
        self._wanted, self._polled = threading.Event(), threading.Condition()
        self._begun = self._ended = 0

    def start(self) -> None:
        threading.Thread(target=self._follow, name="index", daemon=True).start()

    def catch_up(self) -> None:
        """Waits for a poll that begins after this call, so that an answer is never older than its request.

        Requests share polls, and a chain that hangs holds none of them for long.
        """
        with self._polled:
            awaited = self._begun + 1
            self._wanted.set()
            if not self._polled.wait_for(lambda: self._ended >= awaited, _PATIENCE_SECONDS):
                raise UnavailableError(f"the chain is slow to answer; it has been read to block {self._reader.block}")
            if self.fault:
                raise UnavailableError(self.fault)

    def _follow(self) -> None:
        while not self.stopped.is_set():
            with self._polled:
                self._wanted.clear()
                self._begun += 1
            try:
                self._reader.refresh()
                fault = None
            except BgflError as error:
                fault = str(error)
            with self._polled:
                self.fault, self._ended = fault, self._begun
                self._polled.notify_all()
            self._wanted.wait(_POLL_SECONDS)
