"""A committee member's check of a submission, and its vote."""

import logging
import time

from bgfl.chain.state import Ballot, Model, Outcome, Submission, Vote
from bgfl.leader.leading import Leader
from bgfl.leader.session import TaskSession
from bgfl.protocol import codecs
from bgfl.protocol.errors import UnavailableError
from bgfl.protocol.limits import MIB
from bgfl.verify.faults import FaultError
from bgfl.verify.verification import Verified, merged, verify

log = logging.getLogger(__name__)

_LEAST_RESERVE_SECONDS = 0.5
_BYTES_CHECKED_A_SECOND = 100 * MIB


class Voter:
    def __init__(self, session: TaskSession, leader: Leader) -> None:
        self.session, self._leader = session, leader
        self._checking_seconds = 0.0

    def serve(self) -> None:
        """Waits for a submission that needs this node's vote, and casts it."""
        session = self.session
        submission = session.wait_for(self._awaiting_me)
        if submission is None:
            return
        if self._is_reserve(submission):
            guess = len(submission.judgements) * session.context.store.size_limit / _BYTES_CHECKED_A_SECOND
            patience = _LEAST_RESERVE_SECONDS + 3 * (self._checking_seconds or guess)
            session.wait_for(
                lambda: self._awaiting_me() is not submission or not self._is_reserve(submission), patience
            )
        if self._awaiting_me() is not submission:
            return
        began = time.monotonic()
        vote = self.decide(submission)
        self._checking_seconds = time.monotonic() - began
        if self._awaiting_me() is submission:
            session.chain.vote(session.task, submission.number, session.seat.number, vote)
            session.chain.catch_up()

    def decide(self, submission: Submission) -> Vote:
        """Refuses only for a fault that others can reproduce. Whatever it accepts, it has pinned."""
        context = self.session.context
        try:
            verified = self._own(submission) or self._check(submission)
            if verified.doubts:
                return Vote(Ballot(Outcome.EXPIRED), reason=verified.doubts[0])
            if verified.change is None:
                return Vote(Ballot(Outcome.ACCEPTED, context.task.versions[submission.head].model))
            weights = merged(context, submission, verified.change)
            return Vote(
                Ballot(Outcome.ACCEPTED, Model(*context.store.put_model(weights))), context.evaluator.score(weights)
            )
        except FaultError as error:
            log.warning("task %d: refusing submission %d: %s", context.task.number, submission.number, error)
            return Vote(Ballot(Outcome.REFUSED), reason=str(error))
        except UnavailableError as error:
            log.warning("task %d: cannot check submission %d: %s", context.task.number, submission.number, error)
            return Vote(Ballot(Outcome.EXPIRED), reason="its data could not be fetched")

    def _check(self, submission: Submission) -> Verified:
        context = self.session.context
        full = context.settings.verify == "full"
        models = (context.task.versions[number].model.cid for number in (submission.turn.base, submission.head))
        context.store.prefetch([submission.record, *submission.turn.recent_records, *models])
        verified = verify(context, submission, full=full, keeps=True)
        updates = [entry.update.cid for entry in verified.record.entries] if full else []
        context.store.pin([submission.record, *updates, *([submission.change] if verified.change else [])])
        return verified

    def _own(self, submission: Submission) -> Verified | None:
        own = self._leader.last_submitted
        if own is None or own[0] != submission.record or submission.turn.leader != self.session.seat.number:
            return None
        result, manifest = own[1], self.session.context.manifest
        change = codecs.decode(manifest, result.change) if result.change and submission.weight else None
        return Verified(result.record, change, [])

    def _awaiting_me(self) -> Submission | None:
        submission, seat = self.session.task.under_vote, self.session.seat
        if submission is None or seat.number in submission.votes:
            return None
        return submission if seat.number in submission.committee or (submission.plenary and seat.group) else None

    def _is_reserve(self, submission: Submission) -> bool:
        """A bare majority checks first, and the rest step in if it is slow or anyone in it objects.

        Leaders go first, in rotation, since they would otherwise have to fetch the new version.
        """
        committee, ballots = submission.committee, {vote.ballot for vote in submission.votes.values()}
        if submission.plenary or len(ballots) > 1 or any(ballot.choice != Outcome.ACCEPTED for ballot in ballots):
            return False
        leaders = {group.turn.leader for group in self.session.task.groups.values() if group.turn}
        order = sorted(
            committee,
            key=lambda seat: (
                seat != submission.turn.leader,
                seat not in leaders,
                (committee.index(seat) + submission.number) % len(committee),
            ),
        )
        return order.index(self.session.seat.number) > len(committee) // 2
