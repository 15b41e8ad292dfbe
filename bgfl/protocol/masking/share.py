"""One update's way through an exchange, on its member's side. Whatever the leader says, it trusts none of it.

It opens its own pad only once every member of its cell has signed the same prompts. Each of them then keeps back the
pads that it shares inside that cell, so nothing but the cell's sum can ever be uncovered.
"""

import secrets
from collections.abc import Callable
from functools import partial
from typing import get_args

from bgfl.protocol.envelope import Codec, Payload
from bgfl.protocol.errors import ProtocolError
from bgfl.protocol.masking.messages import Answer, Cell, Offer, Phase, Prompt, SignedAnswer
from bgfl.protocol.masking.pads import KEY_BYTES, LEAST_ORGANISATIONS, add_pads, pair_seed, public_key, sign_of
from bgfl.protocol.masking.readouts import ReadOuts
from bgfl.protocol.masking.ring import Ring, Term
from bgfl.protocol.masking.roster import Roster, can_hide
from bgfl.protocol.messages import Scope, StepId
from bgfl.protocol.screening.measures import Course
from bgfl.protocol.tensors import Tensors

_PHASES = get_args(Phase)


class Share:
    """It serves one exchange, and answers each of its prompts once."""

    def __init__(self, scope: Scope, seat: int, ring: Ring, change: Tensors, place: StepId, others: set[int]) -> None:
        self._scope, self.seat, self._ring, self._change = scope, seat, ring, change
        self._keys = {other: secrets.token_bytes(KEY_BYTES) for other in sorted(others)}
        keys = {other: public_key(key).hex() for other, key in self._keys.items()}
        self.offer = Offer(place=place, sizes=ring.sizes(change), keys=keys)
        self._prompts: list[str] = []
        self._answer: Callable[..., Answer] = Answer

    def mask(self, prompt: Prompt, roster: Roster, course: Course) -> tuple[Answer, Payload]:
        self._follow(prompt)
        self._roster, self._course, context = roster, course, bytes.fromhex(self._prompts[0])
        self._seeds = {self.seat: secrets.token_bytes(KEY_BYTES)} | {
            other: pair_seed(self._keys[other], bytes.fromhex(offer.keys[self.seat]), context)
            for other, offer in roster.offers.items()
            if other != self.seat
        }
        self._term = self._ring.encode(self._change, roster.weights[self.seat], roster.exponents)
        del self._change
        masked = self._masked(self._term)
        payload = Payload.of(Codec.MASKED, masked.data)
        self._digest = payload.digest
        return self._answer(digest=payload.digest), payload

    def answer(self, prompt: Prompt) -> Answer:
        """To any later prompt."""
        if not self._prompts:
            raise ProtocolError("this update has not been masked")
        self._follow(prompt)
        match prompt.phase:
            case "read":
                return self._read(prompt)
            case "agree":
                self._cell = self._own_cell(prompt)
                return self._answer()
            case "open":
                return self._open(prompt)
            case "account":
                return self._account(prompt)
            case _:
                return self._prove(prompt)

    def _follow(self, prompt: Prompt) -> None:
        """A prompt that is out of turn, or that it refuses, is the last."""
        done, self._prompts = self._prompts, [*self._prompts, ""]
        if _PHASES.index(prompt.phase) != len(done) or prompt.previous != (done[-1] if done else None):
            raise ProtocolError(f"the leader asks to {prompt.phase} out of turn")
        self._prompts[-1] = prompt.digest
        self._answer = partial(Answer, scope=self._scope, seat=self.seat, prompt=self._prompts[-1])

    def _masked(self, term: Term) -> Term:
        masked = self._ring.copy(term)
        add_pads(masked.parts, [(sign_of(self.seat, other), seed) for other, seed in self._seeds.items()])
        return masked

    def _read(self, prompt: Prompt) -> Answer:
        self._require(prompt.digests.get(self.seat) == self._digest, "the leader lists another update for this seat")
        self._readouts = ReadOuts(self._ring.counts, bytes.fromhex(self._prompts[-1]), self._course)
        values = self._readouts.of(self._term)
        del self._term
        return self._answer(readouts=values)

    def _own_cell(self, prompt: Prompt) -> Cell:
        seats = [seat for cell in prompt.cells for seat in cell]
        is_sound = self.seat in seats and len(set(seats)) == len(seats) and set(seats) <= self._seeds.keys()
        self._require(is_sound, "the leader's cells are not a division of its roster")
        cell = next(cell for cell in prompt.cells if self.seat in cell)
        self._require(can_hide(self._roster.turn, cell), f"the sum has fewer than {LEAST_ORGANISATIONS} organisations")
        return cell

    def _open(self, prompt: Prompt) -> Answer:
        agreed = self._shown(prompt).keys()
        self._require(agreed == set(self._cell), "not every member of this seat's cell has agreed to it")
        opened = {other: seed for other, seed in self._seeds.items() if other == self.seat or other not in self._cell}
        return self._answer(secrets={other: seed.hex() for other, seed in opened.items()})

    def _account(self, prompt: Prompt) -> Answer:
        index = prompt.mismatches.get(self.seat, -1)
        self._require(0 <= index < len(self._readouts.bits), "there is no such read-out")
        inside = (other for other in self._cell if other != self.seat)
        self._pads = {other: pad_readouts(self._ring, self._readouts, self._seeds[other])[index] for other in inside}
        return self._answer(pads=self._pads)

    def _prove(self, prompt: Prompt) -> Answer:
        """Whoever signed another account of a pair's pad has lied, and knows that pad anyway."""
        accounts = self._shown(prompt)
        disputed = [
            other
            for other, own in self._pads.items()
            if other in accounts and accounts[other].message.pads.get(self.seat) != own
        ]
        return self._answer(secrets={other: self._keys[other].hex() for other in disputed})

    def _shown(self, prompt: Prompt) -> dict[int, SignedAnswer]:
        """What the members of its cell answered to the prompt before."""
        shown = {each.message.seat: each for each in prompt.shown if each.message.seat in self._cell}
        for seat, signed in shown.items():
            try:
                signed.check(self._scope, self._roster.turn.members[seat].account)
            except ProtocolError as error:
                self._require(False, str(error))
            self._require(signed.message.prompt == prompt.previous, f"seat {seat} was told something else")
        return shown

    def _require(self, holds: bool, otherwise: str) -> None:
        if not holds:
            self._prompts[-1] = ""
            raise ProtocolError(otherwise)


def pad_readouts(ring: Ring, readouts: ReadOuts, seed: bytes) -> tuple[int, ...]:
    pad = ring.zeros()
    add_pads(pad.parts, [(1, seed)])
    return readouts.of(pad)
