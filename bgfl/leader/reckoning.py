"""From a turn's updates to the group's result. A leader reckons it once; voters and auditors reckon it again."""

from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache

from bgfl.leader.context import TaskContext
from bgfl.leader.probes import Prober, agrees
from bgfl.protocol import codecs
from bgfl.protocol.envelope import Payload
from bgfl.protocol.errors import BgflError, ProtocolError
from bgfl.protocol.judging import judge
from bgfl.protocol.ledger import Entry, Step, Update
from bgfl.protocol.limits import MIB
from bgfl.protocol.merging import ONE, apply_change
from bgfl.protocol.screening import Probe, Reading, screen
from bgfl.protocol.strategies import combine
from bgfl.protocol.tensors import Tensors
from bgfl.protocol.turn import Turn

_UPDATE_CACHE_BYTES = 256 * MIB
_DOUBT_BAND = 4
_MARK_TOLERANCE = 2


class FaultError(BgflError):
    """A leader did something wrong, and anyone who checks will find the same."""


class Reckoning:
    """Given what a leader recorded, each method checks it and raises `FaultError` where it is wrong."""

    def __init__(self, context: TaskContext, turn: Turn) -> None:
        self.change: Tensors | None = None
        self.weight = 0
        self.doubts: list[str] = []
        """What is neither clearly right nor reproducibly wrong."""
        self._context, self._turn = context, turn
        self._steps = 0

    def add_step(self, updates: Sequence[Update], head: int, recorded: Step | None = None) -> Step:
        context, turn = self._context, self._turn
        load = self._loader(updates, own=recorded is None)
        base, model = context.model(turn.base), context.model(head)
        if self.change is not None:
            base = apply_change(context.manifest, base, self.change)
            model = apply_change(
                context.manifest, model, self.change, ONE * self.weight // (self.weight + turn.others_weight)
            )
        readings = _Readings(
            context.prober(base, model, load, turn.others_weight), recorded.readings if recorded else None, self.doubts
        )
        rulings = judge(context.settings, context.manifest, turn, updates, self._authors, load, readings.take)
        entries = tuple(
            Entry(update=update, ruling=rulings[update.seat], mark=self._mark(model, load, update.seat))
            for update in updates
        )
        step = Step(head=head, entries=entries, readings=readings.finish())
        if recorded:
            _compare(recorded, step)
        if step.weights:
            draw = f"{context.settings.seed}/{turn.group}/{turn.number}/{self._steps}"
            change = combine(context.settings.strategy, context.manifest, step.weights, load, draw)
            self.change = change if self.change is None else apply_change(context.manifest, self.change, change)
            self.weight = max(self.weight, sum(step.weights.values()))
        self._steps += 1
        return step

    def encoded_change(self) -> Payload | None:
        return None if self.change is None else codecs.encode_exactly(self.change)

    def screen_whole(
        self, change: Tensors, weight: int, head: int, recorded: Sequence[Reading] | None = None
    ) -> tuple[int, tuple[Reading, ...]]:
        """Light verification: the weight that the group's result keeps when it is screened as one update."""
        context, turn = self._context, self._turn
        if context.settings.verify != "light" or not context.settings.screens:
            return weight, ()
        prober = context.prober(context.model(turn.base), context.model(head), lambda _: change, turn.others_weight)
        readings = _Readings(prober, recorded, self.doubts)
        return screen({turn.leader: weight}, readings.take)[turn.leader].weight, readings.finish()

    @cached_property
    def _authors(self) -> dict[str, int]:
        if not self._context.settings.screens:
            return {}
        entries = (entry for cid in self._turn.recent_records for entry in self._context.store.record(cid).entries)
        return {
            entry.update.stamp.message.digest: entry.update.seat
            for entry in reversed(list(entries))
            if entry.ruling.weight
        }

    def _loader(self, updates: Sequence[Update], own: bool) -> Callable[[int], Tensors]:
        """IPFS is the spool: only as many updates as fit a fixed budget are in memory at once."""
        by_seat, store = {update.seat: update for update in updates}, self._context.store

        @lru_cache(maxsize=max(1, _UPDATE_CACHE_BYTES // store.size_limit))
        def load(seat: int) -> Tensors:
            try:
                payload = fetch_update(self._context, by_seat[seat], own)
            except ProtocolError as error:
                raise FaultError(f"the record does not hold the update that seat {seat} signed: {error}") from None
            return codecs.decode(self._context.manifest, payload)

        return load

    def _mark(self, model: Tensors, load: Callable[[int], Tensors], seat: int) -> int:
        if self._context.settings.credit_rule != "sigmoid":
            return 0
        try:
            return self._context.mark(apply_change(self._context.manifest, model, load(seat)))
        except ProtocolError:
            return 0


def fetch_update(context: TaskContext, update: Update, own: bool = False) -> Payload:
    payload = context.store.get(update.cid, update.stamp.message.digest, own=own)
    if payload.codec != update.stamp.message.codec:
        raise ProtocolError(f"{update.cid} has another codec than its stamp says")
    return payload


class _Readings:
    """Measures each probe. Given a record, it answers with the recorded integers, so that verdicts replay exactly."""

    def __init__(self, prober: Prober, recorded: Sequence[Reading] | None, doubts: list[str]) -> None:
        self._prober, self._recorded, self._doubts = prober, recorded, doubts
        self._taken: list[Reading] = []

    def take(self, probe: Probe) -> Reading:
        reading = self._prober.measure(probe)
        if self._recorded is not None:
            reading = self._checked(self._recorded, reading)
        self._taken.append(reading)
        return reading

    def finish(self) -> tuple[Reading, ...]:
        if self._recorded is not None and len(self._recorded) != len(self._taken):
            raise FaultError("the record has losses that screening never asks for")
        return tuple(self._taken)

    def _checked(self, recorded: Sequence[Reading], measured: Reading) -> Reading:
        index = len(self._taken)
        if index >= len(recorded) or len(recorded[index]) != len(measured):
            raise FaultError(f"the record lacks loss {index + 1}, which screening asks for")
        if not agrees(recorded[index], measured):
            # A band between right and wrong keeps a leader from setting honest voters against each other.
            nearer = tuple(
                ours + (theirs - ours) // _DOUBT_BAND for theirs, ours in zip(recorded[index], measured, strict=True)
            )
            if not agrees(nearer, measured):
                raise FaultError(f"recorded loss {index + 1} is not what the updates give")
            self._doubts.append(f"recorded loss {index + 1} is at the edge of the tolerance")
        return recorded[index]


def _compare(recorded: Step, reckoned: Step) -> None:
    for theirs, ours in zip(recorded.entries, reckoned.entries, strict=True):
        if (theirs.ruling.verdict, theirs.ruling.weight) != (ours.ruling.verdict, ours.ruling.weight):
            raise FaultError(
                f"seat {ours.update.seat} is recorded as {theirs.ruling.verdict.name.lower()} with weight "
                f"{theirs.ruling.weight}, but is {ours.ruling.verdict.name.lower()} with weight {ours.ruling.weight}"
            )
        if abs(theirs.mark - ours.mark) > _MARK_TOLERANCE:
            raise FaultError(f"the recorded accuracy of seat {ours.update.seat} is not what its update gives")
