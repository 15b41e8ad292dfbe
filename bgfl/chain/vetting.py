"""Who vouched for a version, and what became of the disputes around it."""

from bgfl.chain.state import Consortium, Outcome, Task, Version
from bgfl.protocol.vetting import Vetting


def vetting_of(consortium: Consortium, task: Task, version: Version) -> Vetting:
    if version.submission is None:
        return Vetting(state="initial", summary="These are the publisher's initial weights, on which nobody votes.")
    made_by = task.submissions[version.submission - 1]
    rulings = {  # the latest of each submission that it rests on
        dispute.submission.number: dispute.outcome
        for dispute in task.disputes
        if dispute.submission.number <= made_by.number and not dispute.submission.is_moot
    }
    undecided = [number for number, outcome in rulings.items() if outcome != Outcome.ACCEPTED]
    polls = [made_by.poll, *(dispute.poll for dispute in task.disputes if dispute.submission is made_by)]
    agrees = {  # an organisation's last word counts, and a vote on a dispute names no model
        consortium.organisation_of(task.seats[seat].account): vote.ballot.choice == Outcome.ACCEPTED
        and vote.ballot.model in (None, version.model)
        for poll in filter(None, polls)
        for seat, vote in poll.votes.items()
    }
    organisations = max(len(agrees), made_by.poll.organisations if made_by.poll else 0)
    sentences = [f"{sum(agrees.values())} of {organisations} organisations recomputed it and voted for it."]
    if undecided:
        sentences.insert(0, f"The dispute of submission {undecided[0]}, on which it rests, has not been decided.")
    if upheld := len(rulings) - len(undecided):
        sentences.append(f"A majority upheld {upheld} disputed submission{'s' * (upheld > 1)} on which it rests.")
    if undone := sum(len(dispute.undone) for dispute in task.disputes):
        sentences.append(f"Disputes undid {undone} version{'s' * (undone > 1)}, on which it does not rest.")
    if not task.disputes:
        sentences.append("Nothing in the task was disputed.")
    return Vetting(
        state="disputed" if undecided else "verified",
        summary=" ".join(sentences),
        accepted_by=sorted(name for name in agrees if agrees[name]),
        opposed_by=sorted(name for name in agrees if not agrees[name]),
    )
