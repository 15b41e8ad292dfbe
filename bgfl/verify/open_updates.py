"""The aggregator of a task whose key holders can all read each update."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, cached_property

from bgfl.ipfs.spool import Held
from bgfl.protocol import codecs
from bgfl.protocol.envelope import Payload
from bgfl.protocol.errors import ProtocolError
from bgfl.protocol.ledger import Entry, Step, Update
from bgfl.protocol.limits import MIB
from bgfl.protocol.merging import Changes, Load, apply_change
from bgfl.protocol.screening import claims
from bgfl.protocol.screening.judging import judge
from bgfl.protocol.screening.sites import SiteReading
from bgfl.protocol.strategies import combine
from bgfl.protocol.tensors import Tensors
from bgfl.protocol.turn import Turn
from bgfl.protocol.verdicts import Ruling
from bgfl.protocol.weighting import fedasync, full_weights, share_of
from bgfl.verify.context import TaskContext
from bgfl.verify.faults import FaultError
from bgfl.verify.readings import Readings
from bgfl.verify.screeners import screener_for
from bgfl.verify.site_screening import SiteScreening
from bgfl.verify.steps import StepInput

_FETCHES_AT_ONCE, _WORTH_THREADS = 2, 2 * MIB
"""One large update is opened while Kubo sends the next."""


class OpenAggregator:
    """Screens each update, and combines those that are kept by the task's strategy."""

    def __init__(self, context: TaskContext, turn: Turn) -> None:
        self._context, self._turn = context, turn

    def aggregate(self, given: StepInput, doubts: list[str]) -> tuple[Step, Tensors | None]:
        context, updates, recorded = self._context, given.updates, given.recorded
        load = self._loader(updates)
        marks = self._marks(updates, given.model, load, recorded)
        changes = Changes(context.manifest, load)
        readings = self._readings(given, changes, doubts)
        rulings = self._rulings(updates, load, marks, readings)
        entries = tuple(Entry(update=each, ruling=rulings[each.seat], mark=marks[each.seat]) for each in updates)
        step = Step(head=given.head, entries=entries, readings=readings.finish())
        return step, self._combined(step, given.number, given.base, changes) if step.weights else None

    def _readings(self, given: StepInput, changes: Changes, doubts: list[str]) -> Readings | SiteScreening:
        others_weight = self._turn.others_weight + self._unheard_weight(given.updates)
        return screener_for(self._context, given, changes, others_weight, self._sizes(), doubts)

    def _sizes(self) -> dict[int, int]:
        """Under either rule, an update's first reading begins with its seat and its size."""
        cids = self._turn.recent_records if self._context.settings.screens else ()
        readings = (each for cid in cids for step in self._context.store.record(cid).steps for each in step.readings)
        return {each[0]: each[1] for each in readings if len(each) in (2, len(SiteReading._fields))}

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
                return context.store.spool.hold(file_of(by_seat[seat]), fetch_update(context, by_seat[seat]))
            except ProtocolError as error:
                raise FaultError(f"the record does not hold the update that seat {seat} signed: {error}") from None

        context.store.prefetch(map(file_of, updates))
        if context.store.size_limit > _WORTH_THREADS:
            with ThreadPoolExecutor(_FETCHES_AT_ONCE) as threads:
                list(threads.map(held, by_seat))

        def load(seat: int) -> Tensors:
            change = codecs.decode(context.manifest, held(seat).payload, is_checked=seat in checked)
            checked.add(seat)
            return change

        return load

    def _rulings(
        self, updates: Sequence[Update], load: Load, marks: dict[int, int], readings: Readings | SiteScreening
    ) -> dict[int, Ruling]:
        settings = self._context.settings
        checked = claims.refusing_false_claims(load, updates, marks) if settings.imdus.claims else load
        rulings = judge(settings, self._context.manifest, self._turn, updates, self._authors, checked, readings.screen)
        return claims.counting_errors(rulings, marks) if settings.imdus.claims else rulings

    def _combined(self, step: Step, number: int, base: Tensors, changes: Changes) -> Tensors:
        context, turn, settings = self._context, self._turn, self._context.settings
        if settings.weighting == "fedasync":
            kept = {entry.update.seat: entry.update for entry in step.entries if entry.ruling.weight}
            lags = {seat: turn.base - update.header.message.place.base for seat, update in kept.items()}
            return fedasync(context.manifest, base, lags, lambda seat: self._on_own_base(kept[seat], changes.load))
        draw = f"{settings.seed}/{turn.group}/{turn.number}/{number}"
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
                return context.evaluator.mark(self._on_own_base(update, load))
            if context.settings.credit_rule == "sigmoid":
                return context.evaluator.mark(apply_change(context.manifest, model, load(update.seat)))
        except ProtocolError:
            pass  # the update is malformed, as its ruling will say
        return 0

    def _on_own_base(self, update: Update, load: Load) -> Tensors:
        base = self._context.model(update.header.message.place.base)
        return apply_change(self._context.manifest, base, load(update.seat))


def file_of(update: Update) -> str:
    if update.cid is None:
        raise ProtocolError(f"the update of seat {update.seat} has no file")
    return update.cid


def fetch_update(context: TaskContext, update: Update) -> Payload:
    payload = context.store.get(file_of(update), update.header.message.digest)
    if payload.codec != update.header.message.codec:
        raise ProtocolError(f"{update.cid} has another codec than its header says")
    return payload
