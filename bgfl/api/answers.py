"""The answer to each read. The server sends them and a run's report embeds them, so this imports no web framework."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from bgfl.api.activity import Activity, Instant, TurnSpan
from bgfl.api.updates import Records, updates_of
from bgfl.api.views import (
    Costs,
    CreditSeries,
    Moment,
    Page,
    Participation,
    SpecifiedTask,
    TurnView,
    UpdateView,
    Window,
)
from bgfl.chain.state import Member, Task
from bgfl.client import viewing, views
from bgfl.client.client import Client
from bgfl.client.lookup import NotFoundError, find_version
from bgfl.protocol.errors import UnavailableError
from bgfl.protocol.merging import ONE

EVERYTHING = Window()
SERIES_POINTS = 120
_RECEIPTS_PER_BATCH = 200


class Answers:
    """They come from what the client's reader has read so far. It must not have read anything yet."""

    def __init__(self, client: Client) -> None:
        self.client, self.activity = client, Activity(client.reader)
        self._state, self._lock = client.reader.state, client.reader.changed
        self._gas: dict[int, tuple[int, int]] = {}  # by task: transactions counted, and their gas
        self._counting = threading.Lock()
        self.specifications, self.records = client.specifications, Records(client)

    def tasks(self, window: Window = EVERYTHING) -> Page[views.TaskSummary]:
        with self._lock:
            return window.over(list(self._state.tasks.values()), partial(viewing.task_summary, self._state))

    def specified_tasks(self, window: Window = EVERYTHING) -> Page[SpecifiedTask]:
        page = self.tasks(window)
        specifications = self.specifications.of_all(self._state.task(each.task) for each in page.items)
        pairs = zip(page.items, specifications, strict=True)
        return window.page([SpecifiedTask(**dict(task), specification=each) for task, each in pairs], page.total)

    def specification(self, number: int) -> views.SpecificationView | None:
        return self.specifications.of(self._state.task(number))

    def status(self, number: int) -> views.TaskStatus:
        specification = self.specification(number)
        with self._task(number) as task:
            return viewing.task_status(self._state, task, time.time(), specification)

    def site_scores(self, number: int) -> views.SiteScores | None:
        with self._task(number) as task:
            best = task.best if task.label.scored_by == "sites" else None
            return viewing.site_scores(self._state, task, best) if best else None

    def groups(self, number: int, window: Window = EVERYTHING) -> Page[views.GroupView]:
        with self._task(number) as task:
            return window.over(list(task.groups.values()), partial(viewing.group_view, self._state, task))

    def ledger(self, number: int, group: int, window: Window = EVERYTHING) -> Page[views.SubmissionView]:
        with self._task(number) as task:
            if group not in task.groups:
                raise NotFoundError(f"task {number} has no group {group}; it has {len(task.groups)}")
            links = [submission for submission in task.submissions if submission.turn.group == group]
            return window.over(links, partial(viewing.submission_view, self._state, task))

    def turns(self, number: int, window: Window = EVERYTHING) -> Page[TurnView]:
        with self._task(number) as task:
            return window.over(self.activity.tasks[number].spans, partial(self._turn_view, task))

    def credits(self, number: int, window: Window = EVERYTHING) -> Page[views.Credit]:
        with self._task(number) as task:
            seats = window.cut(list(task.seats.values()))
            return window.page(viewing.credits(self._state, task, seats), len(task.seats))

    def credit_history(self, number: int, window: Window = EVERYTHING) -> Page[views.CreditMove]:
        with self._task(number) as task:
            return window.over(task.credit_history, partial(viewing.credit_move, task))

    def credit_series(self, number: int, points: int = SERIES_POINTS) -> CreditSeries:
        with self._task(number) as task:
            history, accounts = list(task.credit_history), {seat: task.seats[seat].account for seat in task.seats}
        last = max((change.submission or 0 for change in history), default=0)  # a dispute names an earlier one
        marks = sorted({last * point // (points - 1) for point in range(points)})
        credits: dict[int, float | None] = dict.fromkeys(accounts)
        samples: list[list[float | None]] = []
        for change in history:
            while (change.submission or 0) > marks[len(samples)]:
                samples.append(list(credits.values()))
            credits[change.seat] = change.credit / ONE
        samples.append(list(credits.values()))
        return CreditSeries(
            submissions=marks, credits=dict(zip(accounts.values(), zip(*samples, strict=True), strict=True))
        )

    def models(self, number: int, window: Window = EVERYTHING) -> Page[views.VersionView]:
        with self._task(number) as task:
            return window.page(viewing.version_views(task, window.cut(task.versions)), len(task.versions))

    def model(self, number: int, version: int) -> views.VersionView:
        with self._task(number) as task:
            return viewing.version_view(task, find_version(task, version))

    def nodes(self, window: Window = EVERYTHING) -> Page[views.NodeView]:
        with self._lock:
            members = viewing.nodes_of(self._state)
        return window.page(self.client.describe_nodes(window.cut(members)), len(members))

    def node(self, address: str) -> views.NodeView:
        return self.client.describe_nodes([self._member(address)])[0]

    def node_tasks(self, address: str, window: Window = EVERYTHING) -> Page[Participation]:
        address = self._member(address).address
        with self._lock:
            tasks = [task for task in self._state.tasks.values() if address in task.seat_of]
            parts = [
                Participation(
                    task=viewing.task_summary(self._state, task),
                    seat=viewing.credits(self._state, task, [task.seats[task.seat_of[address]]])[0],
                )
                for task in window.cut(tasks)
            ]
        return window.page(parts, len(tasks))

    def node_updates(self, address: str, window: Window = EVERYTHING) -> Page[UpdateView]:
        address = self._member(address).address
        with self._lock:
            updates = updates_of(self._state, address)
        return window.page(self.records.views(window.cut(updates)), len(updates))

    def node_credits(self, address: str, window: Window = EVERYTHING) -> Page[views.CreditMove]:
        address = self._member(address).address
        with self._lock:
            seats = [(task, task.seat_of[address]) for task in self._state.tasks.values() if address in task.seat_of]
            moves = [(task, change) for task, seat in seats for change in task.credit_history if change.seat == seat]
            return window.over(moves, lambda move: viewing.credit_move(*move))

    def costs(self, number: int, gas: int | None = None) -> Costs:
        """`gas` is for a caller who has counted it already."""
        with self._task(number) as task:
            activity = self.activity.tasks[number]
            transactions, verdicts = list(activity.transactions), activity.verdicts
        gas = self._gas_of(number, transactions) if gas is None else gas
        specification = self.specifications.of(task)
        steps, size = (specification.steps, specification.model_bytes) if specification else (None, None)
        updates = steps and steps * verdicts
        return Costs(
            gas=gas,
            transactions=len(transactions),
            updates=updates,
            gas_per_update=gas // updates if updates else None,
            model_bytes=size,
            update_bytes=updates and size and updates * size,
        )

    @contextmanager
    def _task(self, number: int) -> Iterator[Task]:
        with self._lock:
            yield self._state.task(number)

    def _member(self, address: str) -> Member:
        with self._lock:
            for member in viewing.nodes_of(self._state):
                if member.address.lower() == address.lower():
                    return member
        raise NotFoundError(f"{address} is not a node of this consortium")

    def _turn_view(self, task: Task, span: TurnSpan) -> TurnView:
        turn, submission = span.turn, span.submission
        without_submission = span.ending if span.closed else "training"
        return TurnView(
            group=turn.group,
            turn=turn.number,
            leader=viewing.who(self._state, task.seats[turn.leader].account) if turn.leader else None,
            outcome=viewing.outcome_of(task, submission) if submission else without_submission,
            submission=submission and submission.number,
            version=submission and submission.version,
            opened=_moment(span.opened),
            submitted=_moment(span.submitted),
            closed=_moment(span.closed),
        )

    def _gas_of(self, number: int, transactions: list[str]) -> int:
        """Events do not carry gas, so each transaction's receipt is fetched, once."""
        with self._counting:
            counted, gas = self._gas.get(number, (0, 0))
            while batch := transactions[counted : counted + _RECEIPTS_PER_BATCH]:
                receipts = self.client.chain.rpc.batch("eth_getTransactionReceipt", [[each] for each in batch])
                if not all(receipts):
                    raise UnavailableError(f"the chain no longer has the receipts of task {number}")
                counted, gas = counted + len(batch), gas + sum(int(receipt["gasUsed"], 16) for receipt in receipts)
                self._gas[number] = counted, gas
            return gas


def _moment(instant: Instant | None) -> Moment | None:
    return None if instant is None else Moment(time=instant.time, block=instant.block)
