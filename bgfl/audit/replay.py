"""What the task's key shows: every record, verdict, average and version, made again from the members' updates."""

from collections import Counter
from contextlib import suppress

from bgfl.audit.report import Finding, Notes
from bgfl.chain.state import Outcome, Submission, Task, Version
from bgfl.keys.keyring import MissingKeyError
from bgfl.protocol import codecs
from bgfl.protocol.errors import BgflError, ProtocolError, UnavailableError
from bgfl.protocol.formulas import are_close
from bgfl.protocol.tensors import Tensors
from bgfl.verify.appeals import can_be_judged, fetch_appealed
from bgfl.verify.context import TaskContext
from bgfl.verify.faults import FaultError
from bgfl.verify.verification import Verified, merged, verify

MISSING = "a file is missing or damaged"
_FETCHED_AHEAD = 8


class _VotersError(FaultError):
    """The leader did right, and the majority did not."""


def standing(task: Task) -> list[Submission]:
    """Those that were accepted or refused, and not undone."""
    return [
        each for each in task.submissions if each.outcome in (Outcome.ACCEPTED, Outcome.REFUSED) and not each.is_moot
    ]


class Replay:
    def __init__(self, context: TaskContext, note: Notes, *, updates: bool) -> None:
        self.checked: Counter[str] = Counter()
        self.doubts: list[str] = []
        self.first_sealed: Submission | None = None
        """Where it had to stop, for a member that left and got no later key."""
        self._context, self._task, self._note, self._updates = context, context.task, note, updates

    def first_fault(self, submissions: list[Submission] | None = None) -> Finding | None:
        """Among the given submissions, by default all that stand."""
        try:
            self._check_start()
        except (ProtocolError, UnavailableError) as error:
            signers = {self._task.publisher: "publisher"}
            return Finding(submission=0, where="the task as published", fault=str(error), signers=signers)
        submissions = standing(self._task) if submissions is None else submissions
        for at, submission in enumerate(submissions):
            self._note(f"Checking submission {submission.number:,} of {submissions[-1].number:,}.")
            if at % _FETCHED_AHEAD == 0:
                self._fetch_ahead(submissions[at : at + _FETCHED_AHEAD])
            try:
                if submission.outcome == Outcome.ACCEPTED:
                    self._check_accepted(submission)
                else:
                    self._check_refused(submission)
            except (FaultError, ProtocolError, UnavailableError) as error:
                if isinstance(error, MissingKeyError) and not self._context.store.keys.is_current:
                    self.first_sealed = submission
                    return None
                return self._finding(submission, error)
        return None

    def _fetch_ahead(self, submissions: list[Submission]) -> None:
        store, versions = self._context.store, self._task.versions
        accepted = [each for each in submissions if each.outcome == Outcome.ACCEPTED]
        models = [versions[each.version].model.cid for each in accepted if each.version]
        missing = store.prefetch([*models, *(cid for each in accepted for cid in (each.record, each.change))])
        with suppress(ProtocolError, UnavailableError):  # the replay will say whose fault that is
            records = [store.record(each.record) for each in accepted if self._updates and each.record not in missing]
            store.prefetch(cid for record in records for cid in record.update_files)

    def _check_start(self) -> None:
        if self._context.settings.credit_rule != self._task.rules.credit_rule:
            raise ProtocolError("the specification and the chain name different credit rules")
        if self._context.settings.privacy.guarantee != self._task.label.privacy:
            raise ProtocolError("the specification and the chain promise different privacy")
        if self._task.format != 1 and self._context.settings.screens != self._task.label.screened:
            raise ProtocolError("the specification and the chain differ on whether updates are screened")
        self._check_score(self._task.versions[0], self._context.model(0), ProtocolError)

    def _check_score(self, version: Version, weights: Tensors, kind: type[BgflError]) -> None:
        score, label = self._context.evaluator.score(weights), self._task.label
        if version.score is not None and not are_close(version.score, score):
            recorded, measured = label.from_chain(version.score), label.from_chain(score)
            raise kind(f"its {label.metric} is recorded as {recorded:.6g}, but is {measured:.6g}")

    def _check_accepted(self, submission: Submission) -> None:
        verified = verify(self._context, submission, full=self._updates)
        self._count(verified)
        self.doubts += [f"submission {submission.number}: {doubt}" for doubt in verified.doubts]
        if self._task.format == 1:
            self._look_for_void_appeals(submission, verified)
        if verified.change is None or submission.version is None:
            return
        version, weights = self._task.versions[submission.version], merged(self._context, submission, verified.change)
        if codecs.encode_exactly(weights).digest != version.model.digest:
            raise _VotersError(f"it is not version {submission.head} merged with the group's model")
        try:
            self._context.model(version.number)
        except ProtocolError as error:
            raise _VotersError(str(error)) from None
        self._check_score(version, weights, _VotersError)
        self.checked["versions"] += 1

    def _look_for_void_appeals(self, submission: Submission, verified: Verified) -> None:
        """Format 1's leaders had to fetch them. Whether they could have cannot be proved afterwards."""
        turn = submission.turn
        for seat in turn.members.keys() & verified.record.void_appeals:
            with suppress(ProtocolError, UnavailableError):
                update = fetch_appealed(self._context, turn.members[seat].appeal or "")
                if can_be_judged(self._context, turn, seat, update):
                    self.doubts.append(f"submission {submission.number}: it leaves out the appeal of seat {seat}")

    def _check_refused(self, submission: Submission) -> None:
        """Nobody had to keep a refused submission's files, so their absence proves nothing."""
        try:
            verified = verify(self._context, submission, full=True)
            if verified.change is not None:
                merged(self._context, submission, verified.change)
        except FaultError:
            self.checked["refusals"] += 1
        except UnavailableError:
            self.doubts.append(f"submission {submission.number} was refused, and its files are no longer held")
        else:
            raise _VotersError("it was refused, but has no fault")

    def _count(self, verified: Verified) -> None:
        record = verified.record
        self.checked.update({"ledger links": 1, "signatures": len(record.entries)})
        if self._updates:
            self.checked.update({"verdicts": len(record.entries), "group averages": int(verified.change is not None)})

    def _finding(self, submission: Submission, error: Exception) -> Finding:
        seats, turn = self._task.seats, submission.turn
        voters = [seat for seat, vote in submission.votes.items() if vote.ballot.choice == submission.outcome]
        if submission.version is not None:
            model = self._task.versions[submission.version].model
            voters = [seat for seat in voters if submission.votes[seat].ballot.model == model]
        signers = {seats[seat].account: "voter" for seat in voters}
        if not isinstance(error, _VotersError):
            signers[seats[turn.leader].account] = "leader"
        made = "" if submission.version is None else f"version {submission.version}, "
        is_missing = isinstance(error, UnavailableError)
        return Finding(
            submission=submission.number,
            where=f"{made}submission {submission.number} (group {turn.group}, turn {turn.number})",
            fault=f"{MISSING}: {error}" if is_missing else str(error),
            signers=signers,
        )
