"""The aggregator of a task in which nobody can read an update, but only sums of three organisations or more."""

from collections.abc import Mapping

from bgfl.protocol.errors import ProtocolError
from bgfl.protocol.ledger import Entry, Step, Update
from bgfl.protocol.masking.messages import Cell, Exchange, Offer, Standing
from bgfl.protocol.masking.roster import Roster, can_hide
from bgfl.protocol.merging import Changes
from bgfl.protocol.screening import masked
from bgfl.protocol.screening.judging import excused
from bgfl.protocol.screening.measures import DOUBLING, usual_size
from bgfl.protocol.screening.readings import Reading
from bgfl.protocol.tensors import Tensors
from bgfl.protocol.turn import Turn
from bgfl.protocol.verdicts import Ruling, Verdict
from bgfl.verify.context import TaskContext
from bgfl.verify.faults import FaultError
from bgfl.verify.masked_sums import MaskedSums, Members, RecordedMembers
from bgfl.verify.screeners import screener_for
from bgfl.verify.steps import StepInput

_UNDERSTATED = 2 * DOUBLING
"""Rounding can double the size of a term of very little weight."""


class MaskedAggregator:
    """It serves one step. A leader gives its `members`; without them, the step's record answers for them."""

    def __init__(self, context: TaskContext, turn: Turn, members: Members | None) -> None:
        self._context, self._turn, self._members = context, turn, members
        self._rulings: dict[int, Ruling] = {}
        self._struck: set[int] = set()
        self._readings: tuple[Reading, ...] = ()

    def aggregate(self, given: StepInput, doubts: list[str]) -> tuple[Step, Tensors | None]:
        context, turn, recorded = self._context, self._turn, given.recorded
        offers = {update.seat: offer_of(update) for update in given.updates}
        earlier, standing = self._history()
        latest = earlier | {seat: offer for seat, offer in offers.items() if masked.has_substance(offer)}
        self._rulings = masked.left_off_roster(turn, offers, latest.values(), standing)
        listed = {seat: offer for seat, offer in offers.items() if seat not in self._rulings}
        change, sums = None, None
        if can_hide(turn, listed):
            kept = recorded.exchange.replies if recorded and recorded.exchange else ()
            members = self._members or RecordedMembers(context, turn, kept)
            sums = MaskedSums(context, Roster(context.settings, turn, listed), members)
            change = self._summed(sums, given, latest, doubts)
            self._rulings |= sums.dropped
        rulings = dict.fromkeys(offers, masked.TOO_FEW) | self._rulings
        exchange = Exchange(
            replies=tuple(sums.replies if sums else ()),
            standing={
                seat: masked.next_standing(before, rulings.get(seat), is_struck=seat in self._struck)
                for seat, before in standing.items()
            },
        )
        if recorded and (recorded.exchange, recorded.readings) != (exchange, self._readings):
            raise FaultError("the record's exchange is not one that the rules give")
        entries = tuple(Entry(update=each, ruling=rulings[each.seat], mark=0) for each in given.updates)
        return Step(head=given.head, entries=entries, readings=self._readings, exchange=exchange), change

    def _history(self) -> tuple[dict[int, Offer], dict[int, Standing]]:
        """Each seat's latest offer, and each member's standing, which follows it from group to group."""
        turn, offers = self._turn, dict[int, Offer]()
        standing = dict.fromkeys(sorted(turn.members), Standing())
        for cid in filter(None, (turn.previous_record, *turn.recent_records)):
            for step in self._context.store.record(cid).steps:
                offered = ((entry.update.seat, entry.update.offer) for entry in step.entries)
                offers |= {seat: offer for seat, offer in offered if offer and masked.has_substance(offer)}
                known = step.exchange.standing if step.exchange else {}
                standing |= {seat: known[seat] for seat in known.keys() & standing.keys()}
        return offers, standing

    def _summed(
        self, sums: MaskedSums, given: StepInput, latest: Mapping[int, Offer], doubts: list[str]
    ) -> Tensors | None:
        sizes = {seat: offer.sizes[0] for seat, offer in latest.items()}
        context, usual, looks = self._context, usual_size(sizes.values()), {}
        for seat, (size, travel) in sums.read(context.origin.course_to(given.base)).items():
            if size > sizes[seat] + _UNDERSTATED:
                self._rulings[seat] = masked.UNDERSTATED
            else:
                looks[seat] = masked.Look(size - usual, travel) if context.settings.screens else masked.Look(0, 0)
        cells = masked.cells_for(self._turn, looks)
        means = sums.open(cells) if cells else {}
        # A cell goes by its first seat, as if it were one member.
        by_first = {cell[0]: mean for cell, mean in means.items()}
        changes = Changes(context.manifest, by_first.__getitem__)
        weights = {cell: {seat: sums.weights[seat] for seat in cell} for cell in means}
        of_cells = self._screened({cell: sum(weights[cell].values()) for cell in means}, given, changes, sizes, doubts)
        for cell in means:
            rulings, struck = masked.shared_out(of_cells[cell[0]], weights[cell], looks)
            self._rulings, self._struck = self._rulings | rulings, self._struck | struck
        kept = {first: ruling.weight for first, ruling in of_cells.items() if ruling.weight}
        return by_first[min(kept)] if len(kept) == 1 else changes.average(kept) if kept else None

    def _screened(
        self, weights: Mapping[Cell, int], given: StepInput, changes: Changes, sizes: dict[int, int], doubts: list[str]
    ) -> dict[int, Ruling]:
        context, settings, rulings, finite = self._context, self._context.settings, {}, {}
        for cell, weight in weights.items():
            try:
                context.manifest.check(changes.load(cell[0]))
                finite[cell[0]] = weight
            except ProtocolError:
                rulings[cell[0]] = Ruling(verdict=Verdict.HARMFUL, reason="has non-finite values", weight=0)
        if not (settings.screens and finite):
            return rulings | {
                first: Ruling(verdict=Verdict.HELPFUL, reason="", weight=finite[first]) for first in finite
            }
        screener = screener_for(context, given, changes, self._turn.others_weight, sizes, doubts)
        screened, self._readings = screener.screen(finite), screener.finish()
        return rulings | (excused(screened) if settings.privacy.guarantee else screened)


def offer_of(update: Update) -> Offer:
    header, offer = update.header.message, update.offer
    if offer is None or update.cid or (offer.digest, offer.place) != (header.digest, header.place):
        raise ProtocolError(f"seat {update.seat} did not sign this offer")
    return offer
