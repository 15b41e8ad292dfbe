"""Leaders and voters that cheat. A task's name says how seat 1 cheats, and its description how everyone votes."""

from dataclasses import replace

import numpy as np

from bgfl.chain.state import Ballot, Model, Outcome, Vote
from bgfl.leader.leading import Leader
from bgfl.leader.voting import Voter
from bgfl.node.parts import NodeParts
from bgfl.protocol import codecs
from bgfl.protocol.cid import cid_from_hash
from bgfl.protocol.messages import SignedHeader
from bgfl.protocol.verdicts import Ruling, Verdict
from bgfl.verify.verification import merged

CHEAT = 1
FOREIGN = b"a file of some other task"


def changed(record, **fields):
    return record.model_copy(update=fields)


def nudged(tensors, by=1e-4):
    return {name: tensor + np.float32(by) for name, tensor in tensors.items()}


class CheatingLeader(Leader):
    first_updates = None

    @property
    def fault(self):
        return self.session.task.label.name if self.session.seat.number == CHEAT else None

    def gather(self, turn, assignment, earlier):
        updates = super().gather(turn, assignment, earlier)
        if self.fault == "forges an update":
            header = changed(updates[0].header.message, seat=updates[1].seat)
            updates[1] = changed(updates[0], header=SignedHeader.by(self.session.chain.identity, header))
        if self.fault in ("omits an update", "says that an appeal is void"):
            return updates[:1]
        if self.fault == "replays an old step":
            self.first_updates = self.first_updates or updates
            return self.first_updates
        return updates

    def aggregate(self, turn):
        result = super().aggregate(turn)
        record, (step,) = result.record, result.record.steps
        if self.fault in ("poisons the model", "nudges the average"):
            change = codecs.decode(self.session.context.manifest, result.change)
            by = 3 if self.fault == "poisons the model" else 1e-7
            return replace(result, change=codecs.encode_exactly(nudged(change, by)))
        if self.fault == "invents losses":
            step = changed(step, readings=tuple(tuple(2 * part + 1000 for part in each) for each in step.readings))
        if self.fault == "invents a verdict":
            ruling = Ruling(verdict=Verdict.HARMFUL, reason="so says the leader", weight=step.entries[1].ruling.weight)
            step = changed(step, entries=(step.entries[0], changed(step.entries[1], ruling=ruling)))
        if self.fault in ("swaps an update", "names a foreign file"):
            first, second = step.entries
            cid = (
                first.update.cid if self.fault == "swaps an update" else self.session.context.store.put_sealed(FOREIGN)
            )
            step = changed(step, entries=(first, changed(second, update=changed(second.update, cid=cid))))
        if self.fault == "omits an update":
            record = changed(record, void_appeals=())
        if self.fault == "breaks the ledger":
            record = changed(record, previous=self.session.task.specification)
        return replace(result, record=changed(record, steps=(step,)))

    def submit(self, turn, result):
        if self.fault != "names a CID that nobody holds":
            return super().submit(turn, result)
        nothing = cid_from_hash(bytes([turn.number]) * 32)
        return self.session.chain.submit(
            self.session.task, turn, nothing, nothing, result.weight, result.record.judgements(turn)
        )


class CheatingVoter(Voter):
    @property
    def fault(self):
        label = self.session.task.label
        return label.description or (label.name if self.session.seat.number == CHEAT else None)

    def patience(self, poll):
        return 0

    def decide(self, submission):
        context = self.session.context
        if self.fault == "refuses everything":
            return Vote(Ballot(Outcome.REFUSED), reason="no")
        if self.session.task.label.name in ("refuses everything", "votes for a wrong model") and not self.fault:
            # So that the cheat's vote is cast before the outcome is settled.
            self.session.wait_for(lambda: CHEAT in submission.votes)
        if self.fault not in ("accepts everything", "votes for a wrong model", "inflates the score"):
            return super().decide(submission)
        if not submission.weight:
            return Vote(Ballot(Outcome.ACCEPTED, context.task.versions[submission.head].model))
        weights = merged(context, submission, codecs.decode(context.manifest, context.store.get(submission.change)))
        weights = nudged(weights) if self.fault == "votes for a wrong model" else weights
        score = context.evaluator.score(weights) + 100_000 * (self.fault == "inflates the score")
        return Vote(Ballot(Outcome.ACCEPTED, Model(*context.store.put_model(weights, submission.poll.epoch))), score)


DISHONEST = NodeParts(leader=CheatingLeader, voter=CheatingVoter)
