"""From a turn's updates to the group's result. A leader computes it once, and voters and auditors again."""

from collections.abc import Sequence

from bgfl.protocol import codecs
from bgfl.protocol.envelope import Payload
from bgfl.protocol.ledger import Step, Update
from bgfl.protocol.merging import ONE, Changes, apply_change
from bgfl.protocol.screening.readings import Reading
from bgfl.protocol.tensors import Tensors
from bgfl.protocol.turn import Turn
from bgfl.verify.context import TaskContext
from bgfl.verify.faults import FaultError
from bgfl.verify.masked_sums import Members
from bgfl.verify.masked_updates import MaskedAggregator
from bgfl.verify.open_updates import OpenAggregator
from bgfl.verify.readings import Readings
from bgfl.verify.steps import Aggregator, StepInput


class TurnAggregation:
    """Given what a leader recorded, each method checks it and raises `FaultError` where it is wrong."""

    def __init__(self, context: TaskContext, turn: Turn, members: Members | None = None) -> None:
        """`members` are a leader's own, whom it asks to open masked sums."""
        self.change: Tensors | None = None
        self.weight = 0
        self.doubts: list[str] = []
        """What is neither clearly right nor reproducibly wrong."""
        self._context, self._turn = context, turn
        self._aggregator: Aggregator = (
            MaskedAggregator(context, turn, members) if context.task.is_masked else OpenAggregator(context, turn)
        )
        self._steps = 0

    def add_step(self, updates: Sequence[Update], head: int, recorded: Step | None = None) -> Step:
        context, turn = self._context, self._turn
        base, model = context.model(turn.base), context.model(head)
        if self.change is not None:
            base = apply_change(context.manifest, base, self.change)
            model = apply_change(
                context.manifest, model, self.change, ONE * self.weight // (self.weight + turn.others_weight)
            )
        given = StepInput(self._steps, updates, base, head, model, recorded)
        step, change = self._aggregator.aggregate(given, self.doubts)
        if recorded:
            _compare(recorded, step)
        if change is not None:
            self.change = change if self.change is None else apply_change(context.manifest, self.change, change)
            self.weight = max(self.weight, sum(step.weights.values()))
        self._steps += 1
        return step

    def encoded_change(self) -> Payload | None:
        """Nothing is carried from one turn to the next, so whoever checks it reaches the same bytes."""
        if self.change is not None and self._context.settings.packs:
            return codecs.encode_packed(self._context.manifest, self.change)
        return None if self.change is None else codecs.encode_exactly(self.change)

    def screen_whole(
        self, change: Tensors, weight: int, head: int, recorded: Sequence[Reading] | None = None
    ) -> tuple[int, tuple[Reading, ...]]:
        """Light verification: the weight that the group's result keeps when it is screened as one update."""
        context, turn = self._context, self._turn
        if context.settings.verify != "light" or not context.settings.screens:
            return weight, ()
        whole = Changes(context.manifest, lambda _: change)
        prober = context.evaluator.prober(context.model(turn.base), context.model(head), whole, turn.others_weight)
        readings = Readings(context.task, prober, recorded, {}, self.doubts)
        return readings.screen({turn.leader: weight})[turn.leader].weight, readings.finish()


def _compare(recorded: Step, computed: Step) -> None:
    for theirs, ours in zip(recorded.entries, computed.entries, strict=True):
        if (theirs.ruling.verdict, theirs.ruling.weight) != (ours.ruling.verdict, ours.ruling.weight):
            raise FaultError(
                f"seat {ours.update.seat} is recorded as {theirs.ruling.verdict.name.lower()} with weight "
                f"{theirs.ruling.weight}, but is {ours.ruling.verdict.name.lower()} with weight {ours.ruling.weight}"
            )
