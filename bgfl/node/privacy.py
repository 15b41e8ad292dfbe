"""A site's privacy ledger: what each task has cost a dataset. It outlasts tasks and restarts."""

import hashlib
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from filelock import FileLock

from bgfl.chain.state import Task
from bgfl.local.files import PRIVATE, write_atomically
from bgfl.node.joining import CannotJoinError
from bgfl.node.site import Site
from bgfl.node.trainer import Trainer
from bgfl.protocol.appfl_settings import DELTA, Guarantee
from bgfl.protocol.base import Record
from bgfl.protocol.errors import DataError, ProtocolError
from bgfl.protocol.merging import no_change
from bgfl.protocol.messages import Scope, StepId
from bgfl.protocol.privacy import Spending, epsilon_of, planned_updates, reserved_costs, update_cost
from bgfl.protocol.task import Specification
from bgfl.protocol.tensors import Tensors

log = logging.getLogger(__name__)


class Charge(Record):
    scope: Scope
    cost: Spending
    updates: int

    @property
    def total(self) -> Spending:
        return self.cost.times(self.updates)


class _Charges(Record):
    format: Literal[1] = 1
    dataset: str
    charges: tuple[Charge, ...]


class Statement(Record):
    """`spent` and `budget` are values of ε. Tasks without privacy are not counted, and have no bound."""

    dataset: str
    spent: float
    delta: float
    budget: float | None
    tasks: tuple[int, ...]


class PrivacyLedger:
    """One dataset's. With no `budget`, only each task's own ε limits it."""

    def __init__(self, folder: Path, dataset: str, budget: Guarantee | None) -> None:
        self.budget, self._dataset = budget, dataset
        self._path = folder / "privacy" / f"{hashlib.sha256(dataset.encode()).hexdigest()[:32]}.json"

    def charges(self) -> tuple[Charge, ...]:
        try:
            return _Charges.from_bytes(self._path.read_bytes()).charges if self._path.exists() else ()
        except ProtocolError as error:
            raise DataError(f"the privacy ledger {self._path} is damaged; restore it from a backup: {error}") from None

    def statement(self) -> Statement:
        charges, delta = self.charges(), self.budget.delta if self.budget else DELTA
        return Statement(
            dataset=self._dataset,
            spent=epsilon_of((charge.total for charge in charges), delta),
            delta=delta,
            budget=self.budget.epsilon if self.budget else None,
            tasks=tuple(sorted({charge.scope.task for charge in charges})),
        )

    def can_bear(self, *more: Charge) -> bool:
        spendings = [charge.total for charge in (*self.charges(), *more)]
        return self.budget is None or epsilon_of(spendings, self.budget.delta) <= self.budget.epsilon

    def charge(self, scope: Scope, cost: Spending, limit: Guarantee, reserved: Sequence[Spending] = ()) -> bool:
        """Records one more update on disk, unless that would pass the task's `limit` or the dataset's budget."""
        with FileLock(self._path.with_suffix(".lock")):
            charges, fresh = self.charges(), Charge(scope=scope, cost=cost, updates=1)
            same = [each for each in charges if (each.scope, each.cost) == (scope, cost)]
            merged = Charge(scope=scope, cost=cost, updates=1 + sum(each.updates for each in same))
            after = (*(each for each in charges if each not in same), merged)
            own = epsilon_of([*(each.total for each in after if each.scope == scope), *reserved], limit.delta)
            if own > limit.epsilon or not self.can_bear(fresh):
                return False
            write_atomically(self._path, _Charges(dataset=self._dataset, charges=after).to_bytes(), PRIVATE)
        return True


def ledger_of(site: Site, dataset: str) -> PrivacyLedger:
    return PrivacyLedger(site.folder, dataset, site.datasets[dataset].budget)


def check_terms(site: Site, task: Task, specification: Specification) -> None:
    """Whether this site may train for the task at all."""
    dataset, guarantee = site.datasets[task.label.dataset], specification.settings.privacy.guarantee
    if guarantee != task.label.privacy:
        raise CannotJoinError("the task's label and its specification promise different privacy")
    if dataset.budget and not guarantee:
        raise CannotJoinError("its dataset has a privacy budget, and the task does not set privacy.epsilon")
    if guarantee and specification.data_schema.own.trains:
        raise CannotJoinError("it cannot account for the privacy of the task's own training loop")
    if guarantee and dataset.path is None:
        raise CannotJoinError("its devices cannot train with differential privacy")


def check_budget(site: Site, task: Task, scope: Scope, specification: Specification, rows: int) -> None:
    """Whether what is left of the budget covers the whole task."""
    settings = specification.settings
    if settings.privacy.guarantee is None:
        return
    whole = Charge(scope=scope, cost=update_cost(settings, rows), updates=planned_updates(settings))
    scores = [Charge(scope=scope, cost=cost, updates=1) for cost in reserved_costs(settings)]
    try:
        is_covered = ledger_of(site, task.label.dataset).can_bear(whole, *scores)
    except DataError as error:
        raise CannotJoinError("it cannot read its privacy ledger; its log says why", error) from None
    if not is_covered:
        raise CannotJoinError("the task needs more than is left of its dataset's privacy budget")


class BudgetedTrainer:
    """Pays for each update before training it. Once the budget is spent, the node's updates are empty."""

    def __init__(
        self, trainer: Trainer, ledger: PrivacyLedger, scope: Scope, specification: Specification, rows: int
    ) -> None:
        self._trainer, self._ledger, self._scope, self._specification = trainer, ledger, scope, specification
        self._cost, self._reserved = update_cost(specification.settings, rows), reserved_costs(specification.settings)
        self._is_spent = False

    def train(self, base: Tensors, place: StepId) -> Tensors:
        limit = self._specification.settings.privacy.guarantee
        assert limit is not None
        if not self._is_spent and not self._ledger.charge(self._scope, self._cost, limit, self._reserved):
            log.warning("task %d: the privacy budget is spent, so this node trains no more", self._scope.task)
            self._is_spent = True
        return no_change(self._specification.manifest, base) if self._is_spent else self._trainer.train(base, place)
