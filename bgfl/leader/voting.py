"""A seat's check of a submission, its vote, and its dispute of what a committee wrongly accepted."""

import logging
import time
from bisect import bisect_right

from bgfl.chain.abi import RevertError
from bgfl.chain.state import Ballot, Model, Outcome, Poll, Subject, Submission, Vote
from bgfl.leader import pacing, rota
from bgfl.leader.leading import Leader
from bgfl.leader.session import TaskSession
from bgfl.protocol import codecs
from bgfl.protocol.errors import UnavailableError
from bgfl.protocol.formulas import are_close
from bgfl.protocol.limits import MIB
from bgfl.verify.faults import FaultError
from bgfl.verify.probes import agrees
from bgfl.verify.verification import Verified, merged, verify

log = logging.getLogger(__name__)

_BYTES_CHECKED_A_SECOND = 100 * MIB
_UNFETCHED = Vote(Ballot(Outcome.EXPIRED), reason="its data could not be fetched")
_IN_FAVOUR = Vote(Ballot(Outcome.ACCEPTED))


class Voter:
    def __init__(self, session: TaskSession, leader: Leader) -> None:
        self.session, self._leader = session, leader
        self._checking_seconds = 0.0
        self._last_checked: tuple[Poll, Vote] | None = None
        self._done_with: Poll | None = None
        """It has abstained, or sent a vote that its reader may not have seen yet."""
        recent = session.task.accepted[-2 * len(session.task.groups) :]
        self._reviewed = recent[0].number - 1 if recent else 0
        """The submission up to which this node has nothing left to dispute."""

    def serve(self) -> None:
        """Waits for a duty, and does it. It confirms the task's end only when it has nothing left to review."""
        match self.session.wait_for(self._next_duty):
            case Submission() as accepted:
                self._review(accepted)
            case Poll() as poll:
                self._take_part_in(poll)

    def decide(self, submission: Submission) -> Vote:
        """Refuses only for a fault that others can reproduce. Whatever it accepts, it has pinned."""
        context, poll = self.session.context, submission.poll
        assert poll is not None
        if submission.outcome is None and pacing.is_rushed(context.task, submission):
            return Vote(Ballot(Outcome.EXPIRED), reason="its group is ahead of the round, and did not pause")
        try:
            verified = self._own(submission) or self._check(submission)
            if submission.outcome is None and (doubts := verified.doubts + self._ignored_appeals(submission, verified)):
                return Vote(Ballot(Outcome.EXPIRED), reason=doubts[0])
            if verified.change is None:
                return Vote(Ballot(Outcome.ACCEPTED, context.task.versions[submission.head].model))
            weights = merged(context, submission, verified.change)
            own = context.own_rows if submission.outcome is None and context.settings.screens else None
            if own and own.objects_to(weights, context.model(submission.head), context.model(0)):
                return Vote(Ballot(Outcome.EXPIRED), reason="it does much harm on this site's rows")
            self.session.wait_for_key()
            model = Model(*context.store.put_model(weights, poll.epoch))
            return Vote(Ballot(Outcome.ACCEPTED, model), context.evaluator.score(weights))
        except FaultError as error:
            log.warning("task %d: refusing submission %d: %s", context.task.number, submission.number, error)
            return Vote(Ballot(Outcome.REFUSED), reason=str(error))
        except UnavailableError as error:
            log.warning("task %d: cannot check submission %d: %s", context.task.number, submission.number, error)
            return _UNFETCHED

    def objection_to(self, accepted: Submission) -> Vote | None:
        """What is wrong with a submission that was accepted, or with the version that was made of it."""
        own = self._decision_on(accepted)
        if own.ballot.choice != Outcome.ACCEPTED:
            return own
        if accepted.version is None:
            return None
        version = self.session.task.versions[accepted.version]
        if version.model != own.ballot.model:
            return Vote(Ballot(Outcome.REFUSED), reason="the version is not the head merged with the group's model")
        # Only a wide gap is called a fault, or a score at the edge could set honest voters against each other.
        gap = (version.score or 0) - own.score
        if are_close(own.score, own.score + 2 * gap):
            return None
        choice = Outcome.EXPIRED if are_close(own.score, own.score + gap // 2) else Outcome.REFUSED
        return Vote(Ballot(choice), reason="the version does not have the score that was recorded")

    def patience(self, poll: Poll) -> float:
        session = self.session
        updates = len(poll.submission.judgements) if poll.submission else 0
        seconds = self._checking_seconds or updates * session.context.store.size_limit / _BYTES_CHECKED_A_SECOND
        return rota.patience(session.task, poll, session.seat, seconds)

    def _next_duty(self) -> Poll | Submission | None:
        if not self.session.seat.group:
            return None
        poll = self._awaiting_me()
        if self.session.task.poll and self.session.task.poll.subject == Subject.DISPUTE:
            return poll
        return self._next_to_review() or poll

    def _awaiting_me(self) -> Poll | None:
        task = self.session.task
        is_due = (poll := task.poll) and poll is not self._done_with and not task.has_voted(poll, self.session.seat)
        return poll if is_due else None

    def _next_to_review(self) -> Submission | None:
        task, seat = self.session.task, self.session.seat
        for submission in task.accepted[bisect_right(task.accepted, self._reviewed, key=lambda each: each.number) :]:
            assert submission.poll is not None
            if rota.is_watcher(task, submission.poll, seat):
                return submission
            self._reviewed = submission.number
        return None

    def _take_part_in(self, poll: Poll) -> None:
        session, began = self.session, time.monotonic()
        while self._next_duty_is(poll) and (left := began + (allowed := self.patience(poll)) - time.monotonic()) > 0:
            session.wait_for(lambda: self._next_duty() is not poll or self.patience(poll) < allowed, left)
        if not self._next_duty_is(poll):
            return
        if (vote := self._vote_in(poll)) is not None and self._awaiting_me() is poll:
            session.chain.vote(session.task, poll, session.seat.number, self._rounded_alike(poll, vote))
        self._done_with = poll

    def _next_duty_is(self, poll: Poll) -> bool:
        with self.session.changed:
            return self.session.is_active and self._next_duty() is poll

    def _vote_in(self, poll: Poll) -> Vote | None:
        if poll.submission is None:
            return _IN_FAVOUR
        if poll.subject == Subject.SUBMISSION:
            return self._decision_on(poll.submission)
        objection = self.objection_to(poll.submission)
        # Sites may have pruned an old submission's files, so their absence must not undo all that came after.
        is_old = poll.opened > (poll.submission.decided or 0) + self.session.task.rules.turn_seconds
        return None if objection is _UNFETCHED and is_old else objection or _IN_FAVOUR

    def _review(self, accepted: Submission) -> None:
        session, objection = self.session, self.objection_to(accepted)
        if objection is _UNFETCHED:
            objection = self.objection_to(accepted)  # a lost dispute is one of only three
        if objection and not accepted.is_moot:
            log.warning("task %d: disputing submission %d: %s", session.task.number, accepted.number, objection.reason)
            choice, seat = objection.ballot.choice, session.seat.number
            try:
                session.chain.dispute(session.task, accepted, seat, choice, objection.reason)
            except RevertError as error:
                if error.name not in ("NotDisputable", "TooManyDisputes"):
                    raise
            session.chain.catch_up()
        self._reviewed = accepted.number

    def _decision_on(self, submission: Submission) -> Vote:
        if self._last_checked and self._last_checked[0] is submission.poll:
            return self._last_checked[1]
        poll, began = submission.poll, time.monotonic()
        vote = self.decide(submission)
        if poll and vote.ballot.choice != Outcome.EXPIRED:
            self._last_checked, self._checking_seconds = (poll, vote), time.monotonic() - began
        return vote

    def _rounded_alike(self, poll: Poll, own: Vote) -> Vote:
        """Scores must match exactly, so it takes an earlier one that differs from its own by rounding alone."""
        with self.session.changed:
            alike = (vote for vote in poll.votes.values() if vote.ballot == own.ballot)
            return next((own._replace(score=vote.score) for vote in alike if agrees((vote.score,), (own.score,))), own)

    def _check(self, submission: Submission) -> Verified:
        context = self.session.context
        full = context.settings.verify == "full"
        versions = context.task.versions
        models = (versions[number].model.cid for number in (submission.turn.base, submission.head))
        read = [submission.record, *submission.turn.recent_records, *models]
        made = [submission.change, *([versions[submission.version].model.cid] if submission.version else [])]
        context.store.prefetch(read, made)
        verified = verify(context, submission, full=full, keeps=True)
        updates = verified.record.update_files if full else []
        context.store.pin([submission.record, *updates, *([submission.change] if verified.change else [])])
        return verified

    def _own(self, submission: Submission) -> Verified | None:
        own = self._leader.last_submitted
        if own is None or own[0] != submission.record or submission.turn.leader != self.session.seat.number:
            return None
        result, manifest = own[1], self.session.context.manifest
        change = codecs.decode(manifest, result.change) if result.change and submission.weight else None
        return Verified(result.record, change, [])

    def _ignored_appeals(self, submission: Submission, verified: Verified) -> list[str]:
        turn, void = submission.turn, verified.record.void_appeals
        return [
            f"the leader says that it could not fetch the update that seat {seat} posted, but it is there"
            for seat in void
            if seat in turn.members and self._leader.witness.was_in_reach(turn, seat)
        ]
