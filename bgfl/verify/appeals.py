"""A member that is left out posts its update on chain, and its group's next record must judge it."""

from bgfl.protocol.errors import ProtocolError
from bgfl.protocol.ledger import Update
from bgfl.protocol.messages import SignedHeader
from bgfl.protocol.turn import Turn
from bgfl.verify.context import TaskContext
from bgfl.verify.open_updates import fetch_update

_MAX_APPEAL_BYTES = 4096


def check_header(context: TaskContext, turn: Turn, header: SignedHeader, step: int) -> None:
    """`Turn.check_stamp`, and that the update names the base that its own turn had."""
    turn.check_header(context.scope, header, step)
    place = header.message.place
    if place.base != context.task.turns[place.group, place.turn].base:
        raise ProtocolError(f"the update of seat {header.message.seat} names the wrong base")


def fetch_appealed(context: TaskContext, appeal: str) -> Update:
    update = Update.from_bytes(context.store.get(appeal, limit=_MAX_APPEAL_BYTES).data)
    fetch_update(context, update)
    return update


def can_be_judged(context: TaskContext, turn: Turn, seat: int, update: Update) -> bool:
    try:
        check_header(context, turn, update.header, 0)
    except ProtocolError:
        return False
    return update.seat == seat
