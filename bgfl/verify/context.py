"""What a key holder needs to judge a task's updates: its files, its model and its validation rows."""

from functools import cached_property

from bgfl.chain.state import Task
from bgfl.data.rows import Rows
from bgfl.ipfs.store import TaskStore
from bgfl.learning.learner import Learner
from bgfl.protocol.envelope import OVERHEAD
from bgfl.protocol.errors import ProtocolError
from bgfl.protocol.limits import MAX_PROMPT_BYTES, MAX_VALIDATION_BYTES
from bgfl.protocol.masking.ring import Ring, counts_of, term_bytes
from bgfl.protocol.messages import Scope
from bgfl.protocol.screening.measures import Origin
from bgfl.protocol.tensors import Tensors
from bgfl.verify.evaluators import Evaluator, NoSharedRows, SharedRows
from bgfl.verify.own_rows import OwnRows


class TaskContext:
    """Runs the task's own code, if it has any, so build one only once that code is approved."""

    def __init__(self, task: Task, scope: Scope, store: TaskStore, rows: Rows | None = None) -> None:
        """`rows` are a node's own."""
        store.specification.check_rule(task.label)
        self.task, self.scope, self.specification, self.store = task, scope, store.specification, store
        self.settings, self.manifest = store.specification.settings, store.specification.manifest
        self.evaluator: Evaluator = SharedRows(task.label, self.new_learner, self._validation_rows)
        self.own_rows: OwnRows | None = None
        if task.label.scored_by == "sites":
            self.evaluator = NoSharedRows()
            if rows and not task.label.privacy:  # no noise would cover a verdict that rests on them
                self.own_rows = OwnRows(store.specification.data_schema, self.new_learner, rows)

    @cached_property
    def origin(self) -> Origin:
        return Origin(self.manifest, self.model(0))

    @cached_property
    def ring(self) -> Ring:
        return Ring(self.manifest, self.model(0))

    @cached_property
    def message_limit(self) -> int:
        """The most that a member and its leader send each other at once. Under masks, each pair has keys and pads."""
        if not self.task.is_masked:
            return self.store.size_limit
        return max(self.store.size_limit, term_bytes(counts_of(self.manifest)) + OVERHEAD, MAX_PROMPT_BYTES)

    def new_learner(self) -> Learner:
        blueprint, code = self.specification.blueprint, self.specification.code_bytes
        learner = Learner(blueprint, seed=self.settings.seed, frozen=self.store.frozen(), code=code)
        if learner.manifest != self.manifest:
            raise ProtocolError("the model built here has other tensors than the task's manifest")
        return learner

    def model(self, version: int) -> Tensors:
        return self.store.model(*self.task.versions[version].model)

    def _validation_rows(self) -> Rows:
        return Rows.from_tensors(self.store.large_tensors(self.task.validation, MAX_VALIDATION_BYTES))
