"""A leader's turn: run the steps, write the record, submit."""

import time
from dataclasses import dataclass

from bgfl.leader import pacing
from bgfl.leader.inbox import Assignment, StepInbox
from bgfl.leader.session import NotLeaderError, TaskSession
from bgfl.leader.witness import Witness
from bgfl.protocol import codecs
from bgfl.protocol.envelope import Payload
from bgfl.protocol.errors import UnavailableError
from bgfl.protocol.ledger import LedgerRecord, Step, Update
from bgfl.protocol.merging import apply_change
from bgfl.protocol.messages import SignedOrder, StepId, WorkOrder
from bgfl.protocol.screening.readings import Reading
from bgfl.protocol.turn import Turn
from bgfl.verify.aggregation import TurnAggregation
from bgfl.verify.open_updates import file_of

_STUCK = "a result"
_LONGEST_START_SECONDS = 15
_START_TURNS = 2
"""An absent member that led the first turn is found out only in the second."""


@dataclass(frozen=True)
class Result:
    """`change` is None where no update was kept."""

    record: LedgerRecord
    change: Payload | None
    weight: int


class Leader:
    def __init__(self, session: TaskSession, inbox: StepInbox) -> None:
        self.session, self.inbox, self.witness = session, inbox, Witness(session)
        self.last_submitted: tuple[str, Result] | None = None
        """By its record's CID, so that this node's voter need not check it again."""

    def serve(self) -> None:
        """Waits for a turn of this node's, and leads it."""
        session = self.session
        session.wait_for(lambda: not session.leads or self._open_turn())
        if not session.leads:
            self.inbox.stand_down()
        if turn := session.wait_for(self._open_turn):
            self._let_others_start()
            self._let_others_catch_up()
            try:
                self.submit(turn, self.aggregate(turn))
            except NotLeaderError:
                return
            except Exception as error:
                self.inbox.note_reach(_STUCK, is_reached=False)
                if not isinstance(error, UnavailableError):
                    # It would only fail again, so the members get the time to replace this node.
                    session.wait_for(lambda: self._open_turn() is not turn, 2 * session.context.settings.step.silence)
                raise
            session.chain.catch_up()

    def aggregate(self, turn: Turn) -> Result:
        context = self.session.context
        aggregation = TurnAggregation(context, turn, self.inbox.prompter)
        steps: list[Step] = []
        for _ in range(context.settings.step.count):
            updates = self.gather(turn, self._assignment(turn, len(steps), aggregation), steps)
            steps.append(aggregation.add_step(updates, context.task.head.number))
            self.inbox.release()
        payload = aggregation.encoded_change()
        weight = aggregation.weight
        readings: tuple[Reading, ...] = ()
        if payload and context.settings.verify == "light":
            change = codecs.decode(context.manifest, payload)
            weight, readings = aggregation.screen_whole(change, weight, steps[-1].head)
        judged = {entry.update.seat for step in steps for entry in step.entries}
        record = LedgerRecord(
            scope=context.scope,
            group=turn.group,
            turn=turn.number,
            previous=turn.previous_record,
            steps=tuple(steps),
            void_appeals=tuple(seat for seat, member in turn.members.items() if member.appeal and seat not in judged),
            whole_readings=readings,
        )
        return Result(record, payload, weight)

    def gather(self, turn: Turn, assignment: Assignment, earlier: list[Step]) -> list[Update]:
        """One step's updates by seat, whatever the order in which they came."""
        updates = {update.seat: update for update in self.inbox.collect(turn, assignment)}
        for entry in (entry for step in earlier for entry in step.entries):
            late = updates.get(entry.update.seat)
            if late and late.header.message.place.order <= entry.update.header.message.place.order:
                del updates[late.seat]
        for seat in () if earlier else turn.members.keys() - updates.keys():
            if appealed := self.witness.update_of(turn, seat):
                self.session.context.store.pin([file_of(appealed)])
                updates[seat] = appealed
        return [updates[seat] for seat in sorted(updates)]

    def submit(self, turn: Turn, result: Result) -> None:
        session, store = self.session, self.session.context.store
        session.wait_for_key()
        record = store.put_record(result.record)
        change = store.put(result.change, "submission") if result.change else record
        self.last_submitted = record, result
        session.chain.submit(session.task, turn, record, change, result.weight, result.record.judgements(turn))

    def _let_others_start(self) -> None:
        """A group first waits out an absent member's silence. A quick one would meanwhile use up the rounds."""
        session, task = self.session, self.session.task
        longest = min(_LONGEST_START_SECONDS, (_START_TURNS + 1) * session.context.settings.step.silence)
        left = min(longest, (task.started or 0) + longest - time.time())
        if left > 0 and session.group:
            made, groups = min(_START_TURNS, session.group.versions), task.groups.values()
            session.wait_for(
                lambda: all(each.versions + bool(each.pending) >= made for each in groups if each.live), left
            )

    def _let_others_catch_up(self) -> None:
        if group := self.session.group:
            self.session.wait_for(lambda: not pacing.is_ahead(self.session.task, group), pacing.PAUSE_SECONDS)

    def _open_turn(self) -> Turn | None:
        group = self.session.group
        return (
            group.turn
            if group and self.session.leads and group.pending is None and not self.session.task.is_closing
            else None
        )

    def _assignment(self, turn: Turn, step: int, aggregation: TurnAggregation) -> Assignment:
        context = self.session.context
        weights = context.model(turn.base)
        context.store.pin([context.task.versions[turn.base].model.cid])
        self.inbox.note_reach(_STUCK, is_reached=True)
        if aggregation.change is not None:
            weights = apply_change(context.manifest, weights, aggregation.change)
        self.session.wait_for_key()
        payload = codecs.encode_exactly(weights)
        place = StepId(group=turn.group, turn=turn.number, step=step, base=turn.base)
        work = WorkOrder(scope=context.scope, seat=turn.leader, place=place, digest=payload.digest)
        return Assignment(SignedOrder.by(self.session.chain.identity, work), context.store.seal(payload))
