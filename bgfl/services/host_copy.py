"""A site's copy of all that the consortium's host would lose with its disk: the journal and the connection file."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from bgfl.chain.connection import Connection
from bgfl.local.places import CONNECTION
from bgfl.protocol.errors import BgflError, InputError
from bgfl.services import journal_copies
from bgfl.services.invitations import HostClient

log = logging.getLogger(__name__)

_RETRY_SECONDS = 1.0
_CONNECTION_SECONDS = 3.0


class HostCopy:
    """`own` gives the site's own connection file, which the host never changes."""

    def __init__(self, folder: Path, own: Callable[[], Connection]) -> None:
        self.journal, self._file, self._own = folder / "journal", folder / CONNECTION, own

    def latest(self) -> Connection | None:
        """As the host last gave it."""
        with suppress(InputError):
            return Connection.load(self._file)
        return None

    def with_newcomers(self) -> Connection:
        """The site's own file, and later members as ones behind the relay, so the host aims it at no address."""
        own, latest = self._own(), self.latest()
        newcomers = {
            account: place.model_copy(update={"peer": f"/p2p/{place.peer.rpartition('/')[2]}"})
            for account, place in (latest.swarm if latest else {}).items()
            if place.peer
        }
        return own.model_copy(update={"swarm": newcomers | own.swarm})

    def keep(self, stopped: threading.Event) -> None:
        trouble = ""
        while not stopped.is_set():
            try:
                for _ in self._follow(stopped):
                    trouble = ""
            except journal_copies.NoJournalError:
                return log.info("this chain is not the bundled one, so the site keeps no copy of it")
            except journal_copies.OtherPastError as error:
                aside = self.journal.rename(self.journal.with_name(f"journal.{time.time_ns()}"))
                log.warning("%s. It is now %s, and a new copy begins", error, aside)
            except (BgflError, OSError) as error:
                if trouble != (trouble := str(error)):
                    log.warning("the copy of the chain is not being kept up: %s", error)
            stopped.wait(_RETRY_SECONDS)
        return None

    def _follow(self, stopped: threading.Event) -> Iterator[None]:
        """Yields after each look. The transactions are not run here, since a restore does that."""
        connection, due = self._own(), 0.0
        with journal_copies.open_copy(self.journal, connection, is_run=False) as copy:
            host = HostClient.of(connection) if connection.relay else None
            while not stopped.is_set():
                copy.extend()
                if time.monotonic() >= due:
                    if (latest := host.connection() if host else connection.for_others()) != self.latest():
                        latest.save(self._file)
                    due = time.monotonic() + _CONNECTION_SECONDS
                yield
                copy.wait_for_block()
