"""From a turn's updates to the group's result. A leader computes it once, and voters and auditors again."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, cached_property

from bgfl.ipfs.spool import Held
from bgfl.protocol import codecs
from bgfl.protocol.envelope import Payload
from bgfl.protocol.errors import BgflError, ProtocolError
from bgfl.protocol.ledger import Entry, Step, Update
from bgfl.protocol.limits import MIB
from bgfl.protocol.merging import ONE, Changes, Load, apply_change
from bgfl.protocol.screening import claims
from bgfl.protocol.screening.judging import judge
from bgfl.protocol.screening.rule import Measure, Probe, Reading, screen
from bgfl.protocol.strategies import combine
from bgfl.protocol.tensors import Tensors
from bgfl.protocol.turn import Turn
from bgfl.protocol.verdicts import Ruling
from bgfl.protocol.weighting import fedasync, full_weights, share_of
from bgfl.verify.context import TaskContext
from bgfl.verify.probes import Prober, agrees

_DOUBT_BAND = 4
_FETCHES_AT_ONCE, _WORTH_THREADS = 2, 2 * MIB
"""One large update is opened while Kubo sends the next."""


class FaultError(BgflError):
    """A leader did something wrong, and anyone who checks will find the same."""


class TurnAggregation:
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
        load = self._loader(updates)
        base, model = context.model(turn.base), context.model(head)
        if self.change is not None:
            base = apply_change(context.manifest, base, self.change)
            model = apply_change(
                context.manifest, model, self.change, ONE * self.weight // (self.weight + turn.others_weight)
            )
        marks = self._marks(updates, model, load, recorded)
        changes = Changes(context.manifest, load)
        prober = context.prober(base, model, changes, turn.others_weight + self._unheard_weight(updates))
        readings = _Readings(prober, recorded.readings if recorded else None, self.doubts)
        rulings = self._rulings(updates, load, marks, readings.take)
        entries = tuple(
            Entry(update=update, ruling=rulings[update.seat], mark=marks[update.seat]) for update in updates
        )
        step = Step(head=head, entries=entries, readings=readings.finish())
        if recorded:
            _compare(recorded, step)
        if step.weights:
            change = self._combined(step, base, changes)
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
        prober = context.prober(context.model(turn.base), context.model(head), whole, turn.others_weight)
        readings = _Readings(prober, recorded, self.doubts)
        return screen({turn.leader: weight}, readings.take)[turn.leader].weight, readings.finish()

    @cached_property
    def _authors(self) -> dict[str, int]:
        if not self._context.settings.screens:
            return {}
        entries = (entry for cid in self._turn.recent_records for entry in self._context.store.record(cid).entries)
        return {
            entry.update.header.message.digest: entry.update.seat
            for entry in reversed(list(entries))
            if entry.ruling.weight
        }

    def _loader(self, updates: Sequence[Update]) -> Load:
        """Each update is fetched once, and spooled for as long as the loader is in use."""
        context, by_seat = self._context, {update.seat: update for update in updates}
        checked: set[int] = set()

        @cache
        def held(seat: int) -> Held:
            try:
                return context.store.spool.hold(by_seat[seat].cid, fetch_update(context, by_seat[seat]))
            except ProtocolError as error:
                raise FaultError(f"the record does not hold the update that seat {seat} signed: {error}") from None

        context.store.prefetch(update.cid for update in updates)
        if context.store.size_limit > _WORTH_THREADS:
            with ThreadPoolExecutor(_FETCHES_AT_ONCE) as threads:
                list(threads.map(held, by_seat))

        def load(seat: int) -> Tensors:
            change = codecs.decode(context.manifest, held(seat).payload, is_checked=seat in checked)
            checked.add(seat)
            return change

        return load

    def _rulings(
        self, updates: Sequence[Update], load: Load, marks: dict[int, int], measure: Measure
    ) -> dict[int, Ruling]:
        settings = self._context.settings
        checked = claims.refusing_false_claims(load, updates, marks) if settings.imdus.claims else load
        rulings = judge(settings, self._context.manifest, self._turn, updates, self._authors, checked, measure)
        return claims.counting_errors(rulings, marks) if settings.imdus.claims else rulings

    def _combined(self, step: Step, base: Tensors, changes: Changes) -> Tensors:
        context, turn, settings = self._context, self._turn, self._context.settings
        if settings.weighting == "fedasync":
            kept = {entry.update.seat: entry.update for entry in step.entries if entry.ruling.weight}
            lags = {seat: turn.base - update.header.message.place.base for seat, update in kept.items()}
            return fedasync(context.manifest, base, lags, lambda seat: self._on_own_base(kept[seat], changes.load))
        draw = f"{settings.seed}/{turn.group}/{turn.number}/{self._steps}"
        change = combine(settings.strategy, changes, step.weights, draw)
        if settings.weighting == "double":
            whole = sum(full_weights(settings, turn).values())
            return share_of(context.manifest, base, change, sum(step.weights.values()), whole)
        return change

    def _unheard_weight(self, updates: Sequence[Update]) -> int:
        """Under double weighting, members who sent nothing still hold their share."""
        settings, heard = self._context.settings, {update.seat for update in updates}
        if settings.weighting != "double":
            return 0
        return sum(weight for seat, weight in full_weights(settings, self._turn).items() if seat not in heard)

    def _marks(self, updates: Sequence[Update], model: Tensors, load: Load, recorded: Step | None) -> dict[int, int]:
        """Each update's accuracy. Given a record, they are the recorded ones, so that weights replay exactly."""
        marks = {update.seat: self._mark(update, model, load) for update in updates}
        for entry in recorded.entries if recorded else ():
            if abs(entry.mark - marks[entry.update.seat]) > claims.MARK_TOLERANCE:
                raise FaultError(f"the recorded accuracy of seat {entry.update.seat} is not what its update gives")
            marks[entry.update.seat] = entry.mark
        return marks

    def _mark(self, update: Update, model: Tensors, load: Load) -> int:
        context = self._context
        try:
            if context.settings.imdus.claims:
                return context.mark(self._on_own_base(update, load))
            if context.settings.credit_rule == "sigmoid":
                return context.mark(apply_change(context.manifest, model, load(update.seat)))
        except ProtocolError:
            pass  # the update is malformed, as its ruling will say
        return 0

    def _on_own_base(self, update: Update, load: Load) -> Tensors:
        base = self._context.model(update.header.message.place.base)
        return apply_change(self._context.manifest, base, load(update.seat))


def fetch_update(context: TaskContext, update: Update) -> Payload:
    payload = context.store.get(update.cid, update.header.message.digest)
    if payload.codec != update.header.message.codec:
        raise ProtocolError(f"{update.cid} has another codec than its header says")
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


def _compare(recorded: Step, computed: Step) -> None:
    for theirs, ours in zip(recorded.entries, computed.entries, strict=True):
        if (theirs.ruling.verdict, theirs.ruling.weight) != (ours.ruling.verdict, ours.ruling.weight):
            raise FaultError(
                f"seat {ours.update.seat} is recorded as {theirs.ruling.verdict.name.lower()} with weight "
                f"{theirs.ruling.weight}, but is {ours.ruling.verdict.name.lower()} with weight {ours.ruling.weight}"
            )
