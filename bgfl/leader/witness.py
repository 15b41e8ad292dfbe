"""Fetching appealed updates as soon as they are posted.

A member chooses when its file can be fetched. So a leader never waits for one, and is blamed for leaving it out only
by a voter that held it well before the turn began, and could have supplied it.
"""

import threading
import time
from contextlib import suppress

from bgfl.chain.state import Seat
from bgfl.leader.session import TaskSession
from bgfl.protocol.errors import ProtocolError, UnavailableError
from bgfl.protocol.ledger import Update
from bgfl.protocol.turn import Turn
from bgfl.verify.appeals import can_be_judged, fetch_appealed

_RETRY_SECONDS = 0.25
_FETCHES_ALLOWED = 3
"""One that was failing already, one for the appeal and one for its update."""


class Witness:
    def __init__(self, session: TaskSession) -> None:
        self._session = session
        self._sought: dict[int, str] = {}
        self._held: dict[int, tuple[str, Update, float]] = {}
        self._seeking: set[int] = set()

    def serve(self) -> None:
        """Waits for a new appeal, and has it fetched in a thread of its own, so that none holds up another."""
        if seat := self._session.wait_for(self._next_to_seek):
            self._seeking.add(seat.number)
            threading.Thread(target=self._seek, args=[seat], name="appeal", daemon=True).start()

    def update_of(self, turn: Turn, seat: int) -> Update | None:
        """The update that the seat's appeal names, if it is here and can be judged in this turn."""
        appeal, update, _ = self._held.get(seat, (None, None, 0))
        is_named = update and appeal == turn.members[seat].appeal
        return update if update and is_named and can_be_judged(self._session.context, turn, seat, update) else None

    def was_in_reach(self, turn: Turn, seat: int) -> bool:
        allowance = _FETCHES_ALLOWED * self._session.context.store.timeout
        return self.update_of(turn, seat) is not None and self._held[seat][2] + allowance < turn.opened

    def _next_to_seek(self) -> Seat | None:
        if self._session.task.is_masked:
            return None  # a masked update is of no use outside its own exchange
        appellants = (self._session.task.seats[number] for number in self._session.task.appellants - self._seeking)
        return next((seat for seat in appellants if seat.appeal not in (None, self._sought.get(seat.number))), None)

    def _seek(self, seat: Seat) -> None:
        session = self._session
        try:
            while session.is_active and (appeal := seat.appeal) and appeal != self._sought.get(seat.number):
                try:
                    with suppress(ProtocolError):
                        self._held[seat.number] = appeal, fetch_appealed(session.context, appeal), time.time()
                    self._sought[seat.number] = appeal
                except UnavailableError:
                    session.closed.wait(_RETRY_SECONDS)
        finally:
            self._seeking.discard(seat.number)
