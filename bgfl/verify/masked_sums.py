"""One exchange, from the roster to the opened sums. A leader asks its members, and whoever checks asks the record."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, Protocol

from bgfl.protocol.envelope import Codec
from bgfl.protocol.errors import ProtocolError
from bgfl.protocol.masking.messages import Answer, Cell, Phase, Prompt, Reply, SignedAnswer
from bgfl.protocol.masking.pads import SignedSeed, add_pads, pair_seed, public_key, sign_of
from bgfl.protocol.masking.readouts import ReadOuts, wrap
from bgfl.protocol.masking.ring import Term
from bgfl.protocol.masking.roster import Roster, can_hide
from bgfl.protocol.masking.share import pad_readouts
from bgfl.protocol.screening import masked
from bgfl.protocol.screening.measures import DOUBLING, Course
from bgfl.protocol.tensors import Tensors
from bgfl.protocol.turn import Turn
from bgfl.protocol.verdicts import Ruling
from bgfl.verify.context import TaskContext
from bgfl.verify.faults import FaultError

_CONTENTS = {"mask": "digest", "read": "readouts", "open": "secrets", "account": "pads", "prove": "secrets"}


class Members(Protocol):
    def ask(self, prompt: Prompt, seats: Collection[int]) -> Sequence[Reply]:
        """Replies to this prompt from some of these seats, in their order, each signed by its seat."""


class RecordedMembers:
    def __init__(self, context: TaskContext, turn: Turn, replies: Sequence[Sequence[Reply]]) -> None:
        self._scope, self._turn, self._replies = context.scope, turn, iter(replies)

    def ask(self, prompt: Prompt, seats: Collection[int]) -> Sequence[Reply]:
        replies, digest = next(self._replies, ()), prompt.digest
        for signed in (reply.answer for reply in replies):
            if signed.message.seat not in seats or signed.message.prompt != digest:
                raise FaultError(f"seat {signed.message.seat} was not asked to {prompt.phase} as the rules say")
            signed.check(self._scope, self._turn.members[signed.message.seat].account)
        return replies


class MaskedSums:
    """`dropped` gathers the members whose updates cannot be used, and `replies` all that the record must hold."""

    def __init__(self, context: TaskContext, roster: Roster, members: Members) -> None:
        self.dropped: dict[int, Ruling] = {}
        self.replies: list[tuple[Reply, ...]] = []
        self._context, self._ring, self._roster, self._members = context, context.ring, roster, members
        self._digests: list[str] = []
        self.weights = roster.weights

    def read(self, course: Course) -> dict[int, tuple[int, int]]:
        """Has the roster mask its updates. Gives the least size, and the travel, of each that is read out."""
        offers = self._roster.offers
        uploaded = self._ask("mask", offers, lambda answer: answer.digest is not None, masked.SILENT, offers=offers)
        self._uploads = {reply.answer.message.seat: reply for reply in self.replies[0]}
        if not can_hide(self._roster.turn, uploaded):
            return {}
        digests = {seat: answer.digest for seat, answer in uploaded.items()}
        prompt = self._prompt("read", digests=digests)
        readouts = self._readouts = ReadOuts(self._ring.counts, bytes.fromhex(prompt.digest), course)

        def fits(answer: Answer) -> bool:
            return len(answer.readouts) == len(readouts.bits) and answer.readouts == readouts.wrapped(answer.readouts)

        self._claimed = {seat: each.readouts for seat, each in self._put(prompt, uploaded, fits, masked.SILENT).items()}
        return {seat: self._measures(seat, values) for seat, values in self._claimed.items()}

    def open(self, cells: Sequence[Cell]) -> dict[Cell, Tensors]:
        """The weighted mean of each cell whose sum can be opened, and matches its members' read-outs."""
        cell_of = {seat: cell for cell in cells for seat in cell}
        cells = self._whole(cells, self._ask("agree", cell_of, lambda _: True, masked.BROKE_OFF, cells=cells))

        def fits(answer: Answer) -> bool:
            return answer.secrets.keys() == self._roster.offers.keys() - set(cell_of[answer.seat]) | {answer.seat}

        seats = [seat for cell in cells for seat in cell]
        self._opened = self._ask("open", seats, fits, masked.BROKE_OFF, shown=self._last_answers()) if seats else {}
        means, mismatches = {}, dict[int, int]()
        for cell in self._whole(cells, self._opened):
            total = self._unmasked(cell)
            claimed = self._readouts.wrapped([sum(each) for each in zip(*map(self._claimed.__getitem__, cell))])  # noqa: B905
            found = self._readouts.of(total)
            if found == claimed:
                weight = sum(self._roster.weights[seat] for seat in cell)
                means[cell] = self._ring.decode(total, weight, self._roster.exponents)
            else:
                mismatches |= dict.fromkeys(cell, next(at for at, each in enumerate(found) if each != claimed[at]))
        if mismatches:
            self.dropped |= dict.fromkeys(mismatches, masked.LOST)
            self._find_liars(cell_of, mismatches)
        return means

    def _find_liars(self, cell_of: Mapping[int, Cell], mismatches: Mapping[int, int]) -> None:
        """Each accounts for its pads in the read-out that failed. Either an account is off, or two of them differ."""

        def fits(answer: Answer) -> bool:
            is_whole = answer.pads.keys() == set(cell_of[answer.seat]) - {answer.seat}
            return is_whole and all(value == wrap(value, 64) for value in answer.pads.values())

        accounts = self._ask("account", mismatches, fits, masked.BROKE_OFF, mismatches=mismatches)
        liars = {seat for seat, account in accounts.items() if not self._adds_up(account, mismatches[seat])}
        disputes = {
            seat: {
                other for other, own in account.pads.items() if other in accounts and accounts[other].pads[seat] != own
            }
            for seat, account in accounts.items()
        }

        def has_own_keys(answer: Answer) -> bool:
            shown = {other: public_key(bytes.fromhex(key)).hex() for other, key in answer.secrets.items()}
            return shown == {other: self._roster.offers[answer.seat].keys[other] for other in disputes[answer.seat]}

        asked = [seat for seat, others in disputes.items() if others]
        proofs = self._ask("prove", asked, has_own_keys, masked.BROKE_OFF, shown=self._last_answers()) if asked else {}
        for seat, proof in proofs.items():
            for other, key in proof.secrets.items():
                if not liars & {seat, other}:
                    theirs = bytes.fromhex(self._roster.offers[other].keys[seat])
                    seed = pair_seed(bytes.fromhex(key), theirs, bytes.fromhex(self._digests[0]))
                    truth = pad_readouts(self._ring, self._readouts, seed)[mismatches[seat]]
                    liars.add(seat if accounts[seat].pads[other] != truth else other)
        self.dropped |= dict.fromkeys(liars, masked.LIED)

    def _adds_up(self, account: Answer, index: int) -> bool:
        pads = sum(sign_of(account.seat, other) * value for other, value in account.pads.items())
        rest = self._readouts.of(self._unmasked((account.seat,)))[index] - pads - self._claimed[account.seat][index]
        return wrap(rest, self._readouts.bits[index]) == 0

    def _unmasked(self, seats: Cell) -> Term:
        """The sum of the seats' uploads without the pads that they have opened. It holds one upload at a time."""
        self._context.store.prefetch(filter(None, (self._uploads[seat].upload for seat in seats)))
        total, seeds = self._ring.copy(self._upload(seats[0])), list[SignedSeed]()
        for seat in seats[1:]:
            total.add(self._upload(seat))
        for seat in seats:
            seeds += [
                (-sign_of(seat, other), bytes.fromhex(seed)) for other, seed in self._opened[seat].secrets.items()
            ]
        add_pads(total.parts, seeds)
        return total

    def _upload(self, seat: int) -> Term:
        reply, context = self._uploads[seat], self._context
        assert reply.upload is not None
        try:
            payload = context.store.get(reply.upload, reply.answer.message.digest, limit=context.message_limit)
        except ProtocolError as error:
            raise FaultError(f"the record does not hold the update that seat {seat} signed: {error}") from None
        if payload.codec != Codec.MASKED or len(payload.data) != self._ring.size:
            raise FaultError(f"the leader took from seat {seat} what is no masked update of this model")
        return self._ring.view(payload.data)

    def _measures(self, seat: int, values: Sequence[int]) -> tuple[int, int]:
        """A power's length in bits is a logarithm that every machine gets alike."""
        weight, exponent, readouts = self._roster.weights[seat], self._roster.exponents[0], self._readouts
        in_units = (readouts.least_squares(values) ** (DOUBLING // 2)).bit_length() - (weight**DOUBLING).bit_length()
        said = self._roster.offers[seat].sizes[0]
        size = max(said, in_units - DOUBLING * exponent) if readouts.least_squares(values) else said
        return size, readouts.course.travel(math.ldexp(readouts.along(values) / weight, -exponent), size)

    def _whole(self, cells: Sequence[Cell], answered: Collection[int]) -> list[Cell]:
        broken = [cell for cell in cells if any(seat not in answered for seat in cell)]
        self.dropped |= {seat: masked.LOST for cell in broken for seat in cell if seat in answered}
        return [cell for cell in cells if cell not in broken]

    def _last_answers(self) -> tuple[SignedAnswer, ...]:
        return tuple(reply.answer for reply in self.replies[-1])

    def _prompt(self, phase: Phase, **contents: Any) -> Prompt:
        turn, previous = self._roster.turn, self._digests[-1] if self._digests else None
        return Prompt(phase=phase, group=turn.group, turn=turn.number, previous=previous, **contents)

    def _ask(
        self, phase: Phase, seats: Collection[int], fits: Callable[[Answer], bool], silent: Ruling, **contents: Any
    ) -> dict[int, Answer]:
        return self._put(self._prompt(phase, **contents), seats, fits, silent)

    def _put(
        self, prompt: Prompt, seats: Collection[int], fits: Callable[[Answer], bool], silent: Ruling
    ) -> dict[int, Answer]:
        """A reply of the wrong form counts as none, so that no member can swell or spoil the record."""
        replies = {
            reply.answer.message.seat: reply
            for reply in self._members.ask(prompt, seats)
            if _holds_only(reply, prompt.phase) and fits(reply.answer.message)
        }
        self._digests.append(prompt.digest)
        self.replies.append(tuple(replies[seat] for seat in sorted(replies)))
        self.dropped |= {seat: silent for seat in seats if seat not in replies}
        return {seat: replies[seat].answer.message for seat in sorted(replies)}


def _holds_only(reply: Reply, phase: Phase) -> bool:
    strays = (getattr(reply.answer.message, name) for name in _CONTENTS.values() if name != _CONTENTS.get(phase))
    return not any(strays) and (reply.upload is not None) == (phase == "mask")
