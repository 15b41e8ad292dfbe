"""A leader's turn: run the steps, write the record, submit."""

import time
from dataclasses import dataclass

from bgfl.leader.inbox import Assignment, Desk, NotLeaderError
from bgfl.leader.session import Post
from bgfl.protocol import codecs
from bgfl.protocol.envelope import Payload, seal
from bgfl.protocol.errors import UnavailableError
from bgfl.protocol.ledger import LedgerRecord, Step, Update
from bgfl.protocol.merging import apply_change
from bgfl.protocol.messages import Place, SignedWork, Work
from bgfl.protocol.screening.rule import Reading
from bgfl.protocol.turn import Turn
from bgfl.verify.aggregation import Reckoning
from bgfl.verify.appeals import appealed_update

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
    def __init__(self, post: Post, desk: Desk) -> None:
        self.post, self.desk = post, desk
        self.last_submitted: tuple[str, Result] | None = None
        """By its record's CID, so that this node's voter need not check it again."""

    def serve(self) -> None:
        """Waits for a turn of this node's, and leads it."""
        post = self.post
        post.wait_for(lambda: not post.leads or self._open_turn())
        if not post.leads:
            self.desk.stand_down()
        if turn := post.wait_for(self._open_turn):
            self._let_others_start()
            try:
                self.submit(turn, self.reckon(turn))
            except NotLeaderError:
                return
            except Exception as error:
                self.desk.trouble.add(_STUCK)
                if not isinstance(error, UnavailableError):
                    # It would only fail again, so the members get the time to replace this node.
                    post.wait_for(lambda: self._open_turn() is not turn, 2 * post.context.settings.step.silence)
                raise
            post.chain.catch_up()

    def reckon(self, turn: Turn) -> Result:
        context, reckoning = self.post.context, Reckoning(self.post.context, turn)
        steps: list[Step] = []
        for _ in range(context.settings.step.count):
            updates = self.gather(turn, self._assignment(turn, len(steps), reckoning), steps)
            steps.append(reckoning.add_step(updates, context.task.head.number))
            self.desk.release()
        payload = reckoning.encoded_change()
        weight = reckoning.weight
        readings: tuple[Reading, ...] = ()
        if payload and context.settings.verify == "light":
            change = codecs.decode(context.manifest, payload)
            weight, readings = reckoning.screen_whole(change, weight, steps[-1].head)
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
        updates = {update.seat: update for update in self.desk.collect(turn, assignment)}
        for entry in (entry for step in earlier for entry in step.entries):
            late = updates.get(entry.update.seat)
            if late and late.stamp.message.place.order <= entry.update.stamp.message.place.order:
                del updates[late.seat]
        for seat in () if earlier else turn.members.keys() - updates.keys():
            if appealed := appealed_update(self.post.context, turn, seat):
                updates[seat] = appealed
        return [updates[seat] for seat in sorted(updates)]

    def submit(self, turn: Turn, result: Result) -> None:
        post, store = self.post, self.post.context.store
        record = store.put_record(result.record)
        change = store.put(result.change, "submission") if result.change else record
        self.last_submitted = record, result
        post.chain.submit(post.task, turn, record, change, result.weight, result.record.judgements(turn))

    def _let_others_start(self) -> None:
        """A group first waits out an absent member's silence. A quick one would meanwhile use up the rounds."""
        post, task = self.post, self.post.task
        longest = min(_LONGEST_START_SECONDS, (_START_TURNS + 1) * post.context.settings.step.silence)
        left = min(longest, (task.started or 0) + longest - time.time())
        if left > 0 and post.group:
            made, groups = min(_START_TURNS, post.group.versions), task.groups.values()
            post.wait_for(lambda: all(each.versions + bool(each.pending) >= made for each in groups if each.live), left)

    def _open_turn(self) -> Turn | None:
        group = self.post.group
        return group.turn if group and self.post.leads and group.pending is None else None

    def _assignment(self, turn: Turn, step: int, reckoning: Reckoning) -> Assignment:
        context = self.post.context
        weights = context.model(turn.base)
        context.store.pin([context.task.versions[turn.base].model.cid])
        self.desk.trouble.discard(_STUCK)
        if reckoning.change is not None:
            weights = apply_change(context.manifest, weights, reckoning.change)
        payload = codecs.encode_exactly(weights)
        place = Place(group=turn.group, turn=turn.number, step=step, base=turn.base)
        work = Work(scope=context.scope, seat=turn.leader, place=place, digest=payload.digest)
        return Assignment(SignedWork.by(self.post.chain.identity, work), seal(payload, context.store.key))
