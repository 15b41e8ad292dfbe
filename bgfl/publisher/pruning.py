"""Which of a task's files a site can let go. Members' updates are most of them, and only an audit reads old ones."""

from collections.abc import Callable, Iterator

from bgfl.chain.reader import Reader
from bgfl.chain.state import Outcome, Submission, Task
from bgfl.ipfs.store import TaskStore
from bgfl.protocol.base import Record


class Prunable(Record):
    task: int
    submissions: int
    updates: tuple[str, ...]


def prunable(reader: Reader, task: Task, open_store: Callable[[Task], TaskStore]) -> Prunable:
    """A CID can serve twice: a lone member's update is also its group's change, and a leader can name any file."""
    store = open_store(task)
    with reader.changed:
        recent = () if task.is_over else task.recent_records
        old = [each for each in task.submissions if each.outcome == Outcome.ACCEPTED and each.record not in recent]
        live = (
            [] if task.is_over else [each for each in task.submissions if each.outcome is None or each.record in recent]
        )
        needed = {cid for each in reader.state.tasks.values() for cid in _named_on_chain(each)}

    def updates_of(submissions: list[Submission]) -> set[str]:
        return {cid for each in submissions for cid in store.record(each.record).update_files}

    needed |= updates_of(live) | {store.specification.frozen}
    updates = sorted(updates_of(old) - needed)
    if store.specification.settings.verify == "light":  # no voter saw that the files are this task's
        updates = list(filter(store.keeps, updates))
    return Prunable(task=task.number, submissions=len(old), updates=updates)


def _named_on_chain(task: Task) -> Iterator[str | None]:
    yield from (task.specification, task.validation)
    yield from (version.model.cid for version in task.versions)
    for submission in task.submissions:
        yield from (submission.record, submission.change)
    if not task.is_over:
        yield from (seat.appeal for seat in task.seats.values())
