"""What the REST API answers with, beyond the views that it shares with the command line."""

from collections.abc import Callable, Sequence
from datetime import datetime
from typing import Literal, NamedTuple, TypeVar

from pydantic import Field

from bgfl.client.views import Credit, RulingView, SpecificationView, TaskSummary, Who
from bgfl.protocol.base import Record

Item = TypeVar("Item")
Raw = TypeVar("Raw")


class Page[Item](Record):
    items: list[Item]
    total: int
    offset: int
    next: int | None = Field(description="The offset of the next page, if there is one.")


class Window(NamedTuple):
    """The part of a list that was asked for; by default all of it."""

    offset: int = 0
    limit: int | None = None

    def cut(self, whole: Sequence[Raw]) -> Sequence[Raw]:
        return whole[self.offset : None if self.limit is None else self.offset + self.limit]

    def page(self, items: list[Item], total: int) -> Page[Item]:
        end = self.offset + len(items)
        return Page(items=items, total=total, offset=self.offset, next=end if end < total else None)

    def over(self, whole: Sequence[Raw], view: Callable[[Raw], Item]) -> Page[Item]:
        return self.page([view(each) for each in self.cut(whole)], len(whole))


class Moment(Record):
    """The chain's clock counts whole seconds, so blocks give the order within one."""

    time: datetime
    block: int


class TurnView(Record):
    group: int
    turn: int
    leader: Who | None
    outcome: str = Field(
        description="Its submission's outcome. With none: training, replaced, restarted by a dispute, or unfinished."
    )
    submission: int | None
    version: int | None
    opened: Moment
    submitted: Moment | None
    closed: Moment | None


class CreditSeries(Record):
    """Every node's credit after evenly spaced submissions, from 0, the start, to the last that was decided."""

    submissions: list[int]
    credits: dict[str, list[float | None]] = Field(description="By address; None before the node was seated.")


class SpecifiedTask(TaskSummary):
    specification: SpecificationView | None = Field(description="None while IPFS has not supplied it.")


class Participation(Record):
    """A node's part in one task."""

    task: TaskSummary
    seat: Credit


class UpdateView(Record):
    """What one accepted submission made of a node's updates."""

    task: int
    submission: int
    verdict: str
    rulings: tuple[RulingView, ...]
    record_unread: str | None = Field(description="Why there are no rulings.")


class Costs(Record):
    gas: int = Field(description="Of the task's transactions, from publishing on.")
    transactions: int
    updates: int | None = Field(description="Judged in accepted submissions. None without the task's specification.")
    gas_per_update: int | None
    model_bytes: int | None = Field(description="The tensors that training moves, uncompressed.")
    update_bytes: int | None = Field(description="updates × model_bytes: from the ledger, not counted on the wire.")
    wire_bytes: dict[str, int] | None = Field(None, description="Counted on the wire, which only `bgfl run` can do.")


class ChainEvent(Record):
    name: str = Field(description="The contract's event, such as Published, Submitted, Accepted or Ended.")
    task: int | None
    submission: int | None
    version: int | None = Field(description="The version that this event made.")
    block: int
    transaction: str


class Health(Record):
    status: Literal["ok", "degraded"]
    problem: str | None = Field(description="Why it is degraded: the chain answers, but its IPFS cannot store a file.")
    chain_id: int
    block: int
    events: int = Field(description="The id of the latest event. While it stands still, there is no news.")
    instance: str = Field(description="New at each start of the server, which may then be serving another chain.")
    address: str | None = Field(description="The account with which this server publishes, cancels and opens files.")


class Problem(Record):
    detail: str
