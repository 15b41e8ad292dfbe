"""A masked group in one process, with real keys and signatures, and an eavesdropper who holds the task's key."""

from types import SimpleNamespace

import numpy as np

from bgfl.keys.identity import Identity
from bgfl.protocol.envelope import Codec
from bgfl.protocol.errors import ProtocolError
from bgfl.protocol.ledger import Update
from bgfl.protocol.masking.messages import Reply, SignedAnswer
from bgfl.protocol.masking.pads import add_pads, pair_seed, sign_of
from bgfl.protocol.masking.ring import Ring
from bgfl.protocol.masking.roster import Roster
from bgfl.protocol.masking.share import Share
from bgfl.protocol.messages import Scope, SignedHeader, StepId, UpdateHeader
from bgfl.protocol.screening.measures import Origin, parameters_of
from bgfl.protocol.settings import TaskSettings
from bgfl.protocol.tensors import Manifest, TensorSpec
from bgfl.protocol.turn import Turn, TurnMember
from bgfl.verify.masked_updates import MaskedAggregator
from bgfl.verify.steps import StepInput

SCOPE = Scope(chain=1, contract="0x0", task=1)
PLACE = StepId(group=1, turn=1, step=0, base=1)
MANIFEST = Manifest(
    tensors={
        "weight": TensorSpec(role="parameter", dtype="float32", shape=(100, 50)),
        "bias": TensorSpec(role="parameter", dtype="float64", shape=()),
        "variance": TensorSpec(role="buffer", dtype="float32", shape=(4,)),
        "mask": TensorSpec(role="buffer", dtype="float32", shape=(2,)),
        "batches": TensorSpec(role="buffer", dtype="int64", shape=()),
    }
)


def tensors(seed, scale=1.0):
    random = np.random.default_rng(seed)
    return {
        "weight": (scale * random.normal(size=(100, 50))).astype(np.float32),
        "bias": np.asarray(scale * random.normal()),
        "variance": (random.uniform(1, 2, 4) * [1e-6, 1, 1e3, 1e6]).astype(np.float32),
        "mask": np.array([0, np.finfo(np.float32).min], np.float32),
        "batches": np.asarray(random.integers(1000)),
    }


class Files(dict):
    def get(self, cid, digest, limit):
        if self[cid].digest != digest:
            raise ProtocolError("other contents")
        return self[cid]

    def prefetch(self, cids):
        pass


class Group:
    """Seats count from 1. `heard` gathers every answer and upload that any member gave."""

    def __init__(self, changes, kinds=None, rows=None, organisations=None, silent=None):
        self.changes, self.silent, self.heard = dict(enumerate(changes, 1)), silent or {}, []
        self.keys = {seat: Identity() for seat in self.changes}
        members = {
            seat: TurnMember(
                key.address, rows[seat - 1] if rows else 100, 0, False, 0, None, (organisations or {}).get(seat, seat)
            )
            for seat, key in self.keys.items()
        }
        self.turn, self.base = Turn(1, 1, 1, 1, 0, members, 0, None, ()), tensors(101)
        self.context = SimpleNamespace(
            scope=SCOPE,
            settings=TaskSettings(strategy="fedavg"),
            manifest=MANIFEST,
            ring=Ring(MANIFEST, tensors(100)),
            origin=Origin(MANIFEST, tensors(100)),
            store=Files(),
            message_limit=0,
        )
        self.shares = {
            seat: (kinds or {}).get(seat, Share)(SCOPE, seat, self.context.ring, change, PLACE, members.keys() - {seat})
            for seat, change in self.changes.items()
        }
        self.offers = {seat: share.offer for seat, share in self.shares.items()}

    def ask(self, prompt, seats):
        replies = (self._reply(prompt, seat) for seat in sorted(seats) if self.silent.get(seat) != prompt.phase)
        return list(filter(None, replies))

    def aggregate(self, recorded=None):
        given = StepInput(0, [self._update(seat) for seat in self.shares], self.base, 1, self.base, recorded)
        return MaskedAggregator(self.context, self.turn, None if recorded else self).aggregate(given, [])

    def _reply(self, prompt, seat):
        share, upload, cid = self.shares[seat], None, None
        try:
            if prompt.phase == "mask":
                roster = Roster(self.context.settings, self.turn, prompt.offers)
                answer, upload = share.mask(prompt, roster, self.context.origin.course_to(self.base))
                self.context.store[cid := "bafybei" + chr(ord("a") + seat) * 52] = upload
            else:
                answer = share.answer(prompt)
        except ProtocolError:
            return None
        self.heard.append((prompt, answer, upload and upload.data))
        return Reply(answer=SignedAnswer.by(self.keys[seat], answer), upload=cid)

    def _update(self, seat):
        header = UpdateHeader(scope=SCOPE, seat=seat, place=PLACE, codec=Codec.JSON, digest=self.offers[seat].digest)
        return Update(header=SignedHeader.by(self.keys[seat], header), offer=self.offers[seat])


def stripped(ring, heard, upload, seat, roster_prompt):
    """The upload's parameters, less every pad whose seed follows from anything that anyone said in its exchange."""
    seeds, chain = {}, {roster_prompt.digest}
    for phase in ("read", "agree", "open", "account", "prove"):
        chain |= {prompt.digest for prompt, _, _ in heard if prompt.phase == phase and prompt.previous in chain}
    for prompt, answer, _ in heard:
        for other, secret in answer.secrets.items() if prompt.digest in chain else ():
            seed = bytes.fromhex(secret)
            if prompt.phase == "prove":
                theirs = bytes.fromhex(roster_prompt.offers[other].keys[answer.seat])
                seed = pair_seed(seed, theirs, bytes.fromhex(roster_prompt.digest))
            if seat in (answer.seat, other):
                seeds[other if answer.seat == seat else answer.seat] = seed
    term = ring.copy(ring.view(upload))
    add_pads(term.parts, [(-sign_of(seat, other), seed) for other, seed in seeds.items()])
    return term.parts[0].view(np.int32)


def correlation(manifest, guess, change):
    """In standard errors, so that chance seldom passes 4."""
    truth = np.concatenate([tensor.ravel() for tensor in parameters_of(manifest, change)])
    return abs(np.corrcoef(guess, truth)[0, 1]) * len(truth) ** 0.5
