"""What the sites' reports on the chain add up to, in a task with no shared rows."""

from statistics import fmean
from typing import TYPE_CHECKING

from bgfl.protocol import site_scores

if TYPE_CHECKING:
    from bgfl.chain.state import Task, Version


def versions_to_score(task: Task) -> list[Version]:
    """Version 0, one a round, and the last."""
    due = task.versions[:: max(1, len(task.groups))]
    return [*due, task.head] if task.is_over and due[-1] is not task.head else due


def reports_on(task: Task, version: Version) -> dict[int, dict[str, float]]:
    """By seat."""
    return task.reports.get(version.submission or 0, {})


def score_of(task: Task, version: Version, metric: str) -> float | None:
    scores = _by_organisation(task, version, metric)
    return site_scores.pooled(list(scores.values())) if 2 * len(scores) > len(task.organisations) else None


def result_of(task: Task, versions: list[Version]) -> Version | None:
    """Among the given versions. While the task runs, the last that has been scored stands for the head."""
    label, standing = task.label, {version.number for version in versions}
    due = [version for version in versions_to_score(task) if version.number in standing]
    scores = {
        version.number: {
            by: label.to_chain(value) for by, value in _by_organisation(task, version, label.metric).items()
        }
        for version in due
    }
    scored = [number for number, each in scores.items() if number and 2 * len(each) > len(task.organisations)]
    if not versions:
        return None
    last = scored[-1] if scored and not (task.is_over and versions[-1] is task.head) else versions[-1].number
    return task.versions[site_scores.chosen(last, scores, len(task.organisations))]


def have_all_reported(task: Task) -> bool:
    """Absent seats are not waited for, once most organisations have had their last word."""
    seats = [seat for held in task.organisations.values() for seat in held]
    done = {seat.organisation for seat in seats if seat.number in task.last_reports}
    return 2 * len(done) > len(task.organisations) and all(
        seat.away or seat.number in task.last_reports for seat in seats
    )


def _by_organisation(task: Task, version: Version, metric: str) -> dict[int, float]:
    reports, scores = reports_on(task, version), {}
    for organisation, seats in list(task.organisations.items()):
        if values := [reports[seat.number][metric] for seat in seats if metric in reports.get(seat.number, ())]:
            scores[organisation] = fmean(values)
    return scores
