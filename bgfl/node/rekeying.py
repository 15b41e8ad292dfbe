"""Handing out a new key once a holder of the task's has gone."""

from bgfl.keys.keyring import new_bundle
from bgfl.leader.session import TaskSession

_STAGGER_SECONDS, _STAGGER_SLOTS = 0.25, 12


def rekey_when_due(session: TaskSession) -> None:
    """Leaders go first, since they follow the chain most closely. One good bundle is enough."""
    task, keys, seat = session.task, session.context.store.keys, session.seat
    if not session.wait_for(lambda: seat.account in task.key_holders and not keys.is_current):
        return
    with session.changed:
        keys.add(session.chain.identity.open(task.sealed_keys[seat.account]))
        session.changed.notify_all()
    place = seat.group - 1 if session.leads else len(task.groups) + seat.number
    session.wait_for(lambda: keys.is_current, _STAGGER_SECONDS * (place % _STAGGER_SLOTS))
    consortium = session.chain.reader.refresh()
    with session.changed:
        epoch, holders = len(task.epochs) - 1, consortium.holders_of(task)
    if session.is_active and not keys.is_current:
        session.chain.rekey(task.number, seat.number, new_bundle(epoch, holders))
        session.chain.catch_up()
