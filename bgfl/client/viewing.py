"""Views of what the chain says. Hold the reader's lock while making one."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from bgfl.chain import attested
from bgfl.chain.reputation import PRIOR, reputations
from bgfl.chain.state import (
    GROUPING_SECONDS,
    Consortium,
    CreditChange,
    Dispute,
    Group,
    Member,
    Outcome,
    Poll,
    Role,
    Seat,
    State,
    Subject,
    Submission,
    Task,
    Version,
)
from bgfl.chain.vetting import vetting_of
from bgfl.client import views
from bgfl.protocol.errors import InputError
from bgfl.protocol.ledger import LedgerRecord
from bgfl.protocol.merging import ONE


def who(consortium: Consortium, address: str) -> views.Who:
    return views.Who(address=address, name=consortium.name_of(address))


def task_summary(consortium: Consortium, task: Task) -> views.TaskSummary:
    best = task.best
    return views.TaskSummary(
        task=task.number,
        name=task.label.name,
        description=task.label.description,
        dataset=task.label.dataset,
        publisher=who(consortium, task.publisher),
        state=task.state.name.lower(),
        reason=task.reason,
        published=task.published,
        started=task.started,
        ended=task.ended,
        round=task.round,
        rounds=task.rules.rounds,
        nodes=len(task.seats if task.started else task.claims),
        versions=task.head.number,
        metric=task.label.metric,
        scored_by=task.label.scored_by,
        aggregation=task.aggregation,
        screened=task.label.screened,
        best_version=best and best.number,
        best_score=best and task.score_of(best),
        model_cid=best and best.model.cid,
    )


def site_scores(consortium: Consortium, task: Task, version: Version) -> views.SiteScores:
    if task.label.scored_by != "sites":
        raise InputError(f"task {task.number} is scored on shared rows. `bgfl evaluate` scores its export on your own")
    reports, first = attested.reports_on(task, version), attested.reports_on(task, task.versions[0])
    names = dict.fromkeys(name for metrics in reports.values() for name in metrics)
    return views.SiteScores(
        task=task.number,
        version=version.number,
        metric=task.label.metric,
        pooled={name: value for name in names if (value := attested.score_of(task, version, name)) is not None},
        sites=tuple(
            views.SiteScore(
                **dict(who(consortium, seat.account)),
                organisation=consortium.organisation_of(seat.account),
                scores=reports.get(number, {}),
                first_scores=first.get(number, {}),
            )
            for number, seat in task.seats.items()
        ),
    )


def task_status(
    consortium: Consortium, task: Task, now: float, specification: views.SpecificationView | None
) -> views.TaskStatus:
    summary = task_summary(consortium, task)
    best = None if summary.best_version is None else task.versions[summary.best_version]
    return views.TaskStatus(
        **dict(summary),
        settings=specification and specification.settings,
        vetting=best and vetting_of(consortium, task, best),
        specification_cid=task.specification,
        validation_cid=task.validation,
        privacy=task.label.privacy,
        groups=tuple(group_view(consortium, task, group) for group in task.groups.values()),
        waiting=tuple(_waits(consortium, task, now)),
        left_out=tuple(
            views.Absence(**dict(who(consortium, address)), reason=reason)
            for address, reason in _left_out(consortium, task).items()
        ),
        faults=tuple(
            views.Absence(**dict(who(consortium, seat.account)), reason=seat.fault)
            for seat in task.seats.values()
            if seat.fault
        ),
        disputes=tuple(dispute_view(consortium, task, dispute) for dispute in task.disputes),
        organisations=len(task.organisations),
    )


def group_view(consortium: Consortium, task: Task, group: Group) -> views.GroupView:
    leader = group.turn.leader if group.turn else 0
    return views.GroupView(
        group=group.number,
        state=_group_state(task, group),
        leader=who(consortium, task.seats[leader].account) if leader else None,
        members=tuple(task.seats[seat].account for seat in sorted(group.members)),
        turn=group.turn and group.turn.number,
        merged_into=group.merged_into,
        position=(group.x / 1000, group.y / 1000),
    )


def credits(consortium: Consortium, task: Task, seats: Iterable[Seat]) -> list[views.Credit]:
    leaders = {group.turn.leader for group in task.groups.values() if group.turn}
    return [
        views.Credit(
            **dict(who(consortium, seat.account)),
            organisation=consortium.organisation_of(seat.account),
            task=task.number,
            seat=seat.number,
            group=seat.group or None,
            leads=seat.number in leaders,
            credit=seat.credit / ONE,
            rows=seat.rows,
            compute=task.claims[seat.account].compute / 1000,
            position=(task.claims[seat.account].x / 1000, task.claims[seat.account].y / 1000),
            verdicts=verdicts,
        )
        for seat, verdicts in _with_verdicts(task, seats)
    ]


def credit_move(task: Task, change: CreditChange) -> views.CreditMove:
    return views.CreditMove(
        task=task.number,
        address=task.seats[change.seat].account,
        credit=change.credit / ONE,
        cause=task.label.word_for(change.cause),
        submission=change.submission,
        time=change.time,
    )


def nodes_of(consortium: Consortium) -> list[Member]:
    """Those admitted as nodes, and those who once held a seat."""
    seated = {address for task in consortium.tasks.values() for address in task.seat_of}
    return [member for member in consortium.members.values() if Role.NODE in member.roles or member.address in seated]


def node_view(consortium: Consortium, member: Member) -> views.NodeView:
    by_publisher = {publisher: value / ONE for publisher, value in reputations(consortium, member.address).items()}
    return views.NodeView(
        **dict(who(consortium, member.address)),
        revoked=Role.NODE not in member.roles,
        endpoint=member.endpoint or None,
        organisation=consortium.organisation_of(member.address),
        reputation=statistics.median(by_publisher.values() or [PRIOR / ONE]),
        reputations=by_publisher,
        tasks=tuple(task.number for task in consortium.tasks.values() if member.address in task.seat_of),
    )


def version_views(task: Task, versions: Iterable[Version]) -> list[views.VersionView]:
    best = task.best  # where the sites score, finding it reads all their reports
    return [_version_view(task, version, version is best) for version in versions]


def version_view(task: Task, version: Version) -> views.VersionView:
    return _version_view(task, version, version is task.best)


def _version_view(task: Task, version: Version, is_best: bool) -> views.VersionView:
    lineage: dict[str, Any] = {}
    if version.submission:
        made_by = task.submissions[version.submission - 1]
        lineage = {
            "submission": made_by.number,
            "group": made_by.turn.group,
            "parent": made_by.head,
            "base": made_by.turn.base,
            "alpha": made_by.alpha / ONE,
            "staleness": made_by.staleness,
        }
    return views.VersionView(
        version=version.number,
        cid=version.model.cid,
        digest=version.model.digest,
        score=task.score_of(version),
        best=is_best,
        transaction=version.transaction,
        time=version.time,
        round=version.round,
        **lineage,
    )


def outcome_of(task: Task, submission: Submission) -> str:
    if submission.outcome is None:
        return "unfinished" if task.is_over else "pending"
    return submission.outcome.name.lower()


def submission_view(consortium: Consortium, task: Task, submission: Submission) -> views.SubmissionView:
    turn, has_opened = submission.turn, submission.poll is not None
    return views.SubmissionView(
        submission=submission.number,
        group=turn.group,
        turn=turn.number,
        leader=who(consortium, task.seats[turn.leader].account),
        outcome=outcome_of(task, submission),
        version=submission.version,
        base=turn.base,
        alpha=submission.alpha / ONE if has_opened else None,
        staleness=submission.staleness if has_opened else None,
        record_cid=submission.record,
        previous_record_cid=turn.previous_record,
        change_cid=submission.change,
        transaction=submission.transaction,
        submitted=submission.submitted,
        decided=submission.decided,
    )


def submission_detail(
    consortium: Consortium, task: Task, submission: Submission, record: LedgerRecord | str
) -> views.SubmissionDetail:
    """`record` is the submission's, or why that could not be read."""
    rulings = _rulings(task, record) if isinstance(record, LedgerRecord) else {}
    return views.SubmissionDetail(
        **dict(submission_view(consortium, task, submission)),
        votes=_votes(consortium, task, submission.poll),
        verdicts=tuple(
            views.VerdictView(
                **dict(who(consortium, task.seats[judgement.seat].account)),
                verdict=task.label.word_for(judgement.word),
                rulings=rulings.get(judgement.seat, ()),
            )
            for judgement in submission.judgements
        ),
        record_unread=record if isinstance(record, str) else None,
    )


def dispute_view(consortium: Consortium, task: Task, dispute: Dispute) -> views.DisputeView:
    words = {None: "undecided" if task.is_over else "open", Outcome.ACCEPTED: "upheld", Outcome.DISCARDED: "undecided"}
    return views.DisputeView(
        submission=dispute.submission.number,
        by=who(consortium, task.seats[dispute.seat].account),
        outcome=words.get(dispute.outcome, "undone"),
        versions_undone=len(dispute.undone),
        votes=_votes(consortium, task, dispute.poll),
        transaction=dispute.transaction,
    )


def _votes(consortium: Consortium, task: Task, poll: Poll | None) -> tuple[views.VoteView, ...]:
    is_scored = poll and poll.submission and poll.submission.weight and task.label.scored_by == "shared"
    return tuple(
        views.VoteView(
            **dict(who(consortium, task.seats[seat].account)),
            organisation=consortium.organisation_of(task.seats[seat].account),
            choice=vote.ballot.choice.name.lower(),
            score=task.label.from_chain(vote.score) if vote.ballot.model and is_scored else None,
            reason=vote.reason or None,
        )
        for seat, vote in (poll.votes if poll else {}).items()
    )


def _rulings(task: Task, record: LedgerRecord) -> dict[int, list[views.RulingView]]:
    rulings = defaultdict(list)
    for number, step in enumerate(record.steps, 1):
        total = sum(step.weights.values()) or 1
        for entry in step.entries:
            verdict = task.label.word_for(entry.ruling.verdict.name.lower())
            reason, weight = entry.ruling.reason, entry.ruling.weight
            rulings[entry.update.seat].append(
                views.RulingView(step=number, verdict=verdict, reason=reason, weight=weight / total)
            )
    return rulings


def _with_verdicts(task: Task, seats: Iterable[Seat]) -> Iterator[tuple[Seat, dict[str, int]]]:
    accepted = (submission for submission in task.submissions if submission.outcome == Outcome.ACCEPTED)
    verdicts: dict[int, Counter[str]] = defaultdict(Counter)
    for judgement, count in Counter(each for submission in accepted for each in submission.judgements).items():
        verdicts[judgement.seat][task.label.word_for(judgement.word)] += count
    return ((seat, verdicts[seat.number]) for seat in seats)


def _group_state(task: Task, group: Group) -> str:
    if group.merged_into:
        return "merged"
    if task.is_over:
        return "ended"
    if group.pending:
        return "under vote" if group.pending is task.under_vote else "queued"
    return "training" if group.turn and group.turn.leader else "leaderless"


def _waits(consortium: Consortium, task: Task, now: float) -> Iterator[views.Wait]:
    def wait(what: str, addresses: Iterable[str], until: int, submission: Submission | None = None) -> views.Wait:
        return views.Wait(
            what=what,
            group=submission and submission.turn.group,
            submission=submission and submission.number,
            who=tuple(who(consortium, address) for address in addresses),
            until=until,
        )

    if task.state == State.OPEN:
        if now <= task.join_by and (silent := task.unanswered(consortium)):
            yield wait("join", silent, task.join_by)
        else:
            yield wait("grouping", [task.publisher], task.join_by + GROUPING_SECONDS)
    if task.state != State.RUNNING:
        return
    if poll := task.poll:
        asked = (seats[0].number for seats in task.organisations.values())
        voters = poll.order if poll.subject == Subject.SUBMISSION and not poll.widened else asked
        absent = (task.seats[seat].account for seat in voters if not task.has_voted(poll, task.seats[seat]))
        what = "vote" if poll.subject == Subject.SUBMISSION else poll.subject.name.lower()
        yield wait(what, absent, poll.deadline, poll.submission)
    for group in () if task.is_closing else task.groups.values():
        if (turn := group.turn) and not group.pending:
            what, seats = ("submission", [turn.leader]) if turn.leader else ("election", sorted(group.members))
            awaited = wait(what, (task.seats[seat].account for seat in seats), task.turn_deadline(turn))
            yield awaited.model_copy(update={"group": group.number})


def _left_out(consortium: Consortium, task: Task) -> dict[str, str]:
    if task.state == State.OPEN:
        return task.declined
    unseated = [address for address in task.claims if task.started and address not in task.seat_of]
    return (
        task.declined
        | dict.fromkeys(task.unanswered(consortium), f"it did not answer{', or was admitted later' * task.is_over}")
        | dict.fromkeys(unseated, "it was not invited or selected, or joined after the groups were formed")
    )
