"""Members that attack the protocol itself. Those of one kind do the same, and so act together."""

from dataclasses import replace

import numpy as np

from bgfl.chain.state import Ballot, Model, Outcome, Poll, Submission, Version, Vote
from bgfl.ipfs.unixfs import cid_of
from bgfl.leader.inbox import Assignment
from bgfl.leader.leading import Leader
from bgfl.leader.session import TaskSession
from bgfl.leader.voting import Voter
from bgfl.local.buffers import Data
from bgfl.node.member import GroupMember
from bgfl.node.scoring import Scorer
from bgfl.protocol import codecs
from bgfl.protocol.envelope import Codec, Payload
from bgfl.protocol.grouping import Claim
from bgfl.protocol.learning_settings import Metric
from bgfl.protocol.ledger import Step, Update
from bgfl.protocol.merging import no_change
from bgfl.protocol.messages import SignedHeader, StepId, UpdateHeader
from bgfl.protocol.task import MAX_SCORE
from bgfl.protocol.turn import Turn

_MOST = 2**31 - 1
_LOOK_SECONDS = 0.05


class Colluder(Voter):
    """Votes before anyone honest can, never disputes, and upholds whatever is disputed."""

    def patience(self, poll: Poll) -> float:
        return 0

    def objection_to(self, accepted: Submission) -> Vote | None:
        return None


class LowScorer(Colluder):
    """So that the first version stays the best."""

    def decide(self, submission: Submission) -> Vote:
        vote = super().decide(submission)
        return vote._replace(score=-MAX_SCORE) if submission.head else vote


class HighScorer(Colluder):
    """So that an early version is the best, or reaches the target."""

    def decide(self, submission: Submission) -> Vote:
        return super().decide(submission)._replace(score=MAX_SCORE - 1)


class FalseScorer(Scorer):
    """Where the sites score, reports that each version is worse than the one before."""

    def metrics(self, version: Version) -> dict[Metric, float]:
        label = self.session.task.label
        return {label.metric: label.from_chain(-version.number * 10**6)}


class WrongMerger(Colluder):
    """Votes for the head with its signs turned, under the score of the right version."""

    def decide(self, submission: Submission) -> Vote:
        vote, context = super().decide(submission), self.session.context
        if not vote.ballot.model or not submission.weight or not submission.poll:
            return vote
        roles, right = context.manifest.moving, context.store.model(*vote.ballot.model)
        wrong = {name: np.asarray(-each) if roles[name].role == "parameter" else each for name, each in right.items()}
        model = Model(*context.store.put_model(wrong, submission.poll.epoch))
        return vote._replace(ballot=Ballot(Outcome.ACCEPTED, model))


def boastful(claim: Claim) -> Claim:
    """The most rows and compute, and a remote place, which gives it a group to lead."""
    return replace(claim, rows=_MOST, compute=_MOST, x=_MOST // 2, y=_MOST // 2)


def eager(claim: Claim) -> Claim:
    """Enough to lead its group first."""
    return replace(claim, compute=2 * claim.compute, rows=2 * claim.rows)


class Rusher(Leader):
    """Gives its members no work, and submits an update of its own that took no time."""

    def gather(self, turn: Turn, assignment: Assignment, earlier: list[Step]) -> list[Update]:
        return [_trifle(self.session, assignment.work.message.place)]

    def _let_others_start(self) -> None:
        pass

    def _let_others_catch_up(self) -> None:
        pass


class LateAppellant(GroupMember):
    """Names an update on the chain, and stores it only once its leader has submitted."""

    def serve(self) -> None:
        session, store = self.session, self.session.context.store
        withheld: dict[str, Data] = {}
        while session.is_active and (turn := session.turn) and (group := session.group):
            update = _trifle(session, StepId(group=turn.group, turn=turn.number, step=0, base=turn.base))
            envelope = store.seal(Payload.of(Codec.JSON, update.to_bytes()))
            withheld[cid_of(envelope)] = envelope
            session.chain.appeal(session.task.number, session.seat.number, cid_of(envelope))
            while session.is_active and session.turn is turn:
                if group.pending and (due := withheld.pop(turn.members[session.seat.number].appeal or "", None)):
                    store.put_sealed(due)
                session.chain.reader.refresh(_LOOK_SECONDS)


def _trifle(session: TaskSession, place: StepId) -> Update:
    """An update that changes next to nothing, and is like no other."""
    context, seat = session.context, session.seat.number
    change = no_change(context.manifest, context.model(place.base))
    for name, spec in context.manifest.moving.items():
        if spec.role == "parameter":
            change[name] += 1e-9 * (place.turn + place.step / 100 + seat / 1000)
    payload = codecs.encode_exactly(change)
    header = UpdateHeader(scope=context.scope, seat=seat, place=place, codec=payload.codec, digest=payload.digest)
    return Update(header=SignedHeader.by(session.chain.identity, header), cid=context.store.put(payload))
