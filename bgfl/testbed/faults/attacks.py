"""Members that send bad updates, but lead and vote correctly; and every kind of attack by its name."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from bgfl.data.rows import Rows
from bgfl.leader.session import TaskSession
from bgfl.node.masker import Masker
from bgfl.node.member import GroupMember
from bgfl.node.parts import NodeParts
from bgfl.node.trainer import LocalTrainer, step_seed
from bgfl.protocol import codecs
from bgfl.protocol.errors import InputError
from bgfl.protocol.grouping import Claim
from bgfl.protocol.masking.ring import Term
from bgfl.protocol.masking.share import Share
from bgfl.protocol.merging import no_change
from bgfl.protocol.messages import StepId
from bgfl.protocol.tensors import Array, Tensors
from bgfl.testbed.faults import collusion

NOISE_DEVIATION = 1.0
SCALE = -5
INFLATION = 1000


class Poisoner(LocalTrainer):
    def altered(self, change: Tensors, alter: Callable[[Array], Array]) -> Tensors:
        """Buffers are left alone, so that only screening can tell that something is wrong."""
        specs = self.learner.manifest.moving
        return {
            name: np.asarray(alter(tensor), tensor.dtype) if specs[name].role == "parameter" else tensor
            for name, tensor in change.items()
        }


class Noisy(Poisoner):
    def train(self, base: Tensors, place: StepId) -> Tensors:
        random = np.random.default_rng(step_seed(self.session, place))
        change = super().train(base, place)
        return self.altered(change, lambda tensor: tensor + random.normal(0, NOISE_DEVIATION, tensor.shape))


class Multiplier(Poisoner):
    def __init__(self, session: TaskSession, rows: Rows, factor: float) -> None:
        super().__init__(session, rows)
        self._factor = factor

    def train(self, base: Tensors, place: StepId) -> Tensors:
        return self.altered(super().train(base, place), lambda tensor: tensor * self._factor)


class Turncoat(Poisoner):
    """Earns credit for the first half of the task, and then attacks by scale."""

    def train(self, base: Tensors, place: StepId) -> Tensors:
        change, task = super().train(base, place), self.session.task
        return change if task.round < task.rules.rounds // 2 else self.altered(change, lambda tensor: tensor * SCALE)


class LabelFlipper(LocalTrainer):
    def __init__(self, session: TaskSession, rows: Rows) -> None:
        classes = len(session.context.specification.data_schema.classes)
        is_multilabel = session.context.specification.data_schema.kind == "multilabel"
        several = None if rows.several is None else is_multilabel - rows.several
        super().__init__(session, replace(rows, y=classes - 1 - rows.y if classes else -rows.y, several=several))


class FreeRider(LocalTrainer):
    def train(self, base: Tensors, place: StepId) -> Tensors:
        return no_change(self.learner.manifest, base)


class Copier(FreeRider):
    """Signs as its own an update that it finds in the latest record."""

    def train(self, base: Tensors, place: StepId) -> Tensors:
        store, records = self.session.context.store, self.session.task.recent_records
        for entry in store.record(records[-1]).entries if records else ():
            if entry.update.cid and entry.ruling.weight and entry.update.seat != self.session.seat.number:
                return codecs.decode(self.learner.manifest, store.get(entry.update.cid))
        return super().train(base, place)


class DisguisedShare(Share):
    """Masks its update scaled as a poisoner would, and reads out the update that it trained."""

    def _masked(self, term: Term) -> Term:
        poisoned = self._ring.copy(term)
        np.multiply(poisoned.parts[0], np.uint32(SCALE % 2**32), out=poisoned.parts[0])
        return super()._masked(poisoned)


class FalseReader(Masker):
    share_type = DisguisedShare


class Absentee(GroupMember):
    def serve(self) -> None:
        self.session.closed.wait()


def _inflated(claim: Claim) -> Claim:
    return replace(claim, rows=min(2**32 - 1, claim.rows * INFLATION))


ATTACKS = {
    "noise": NodeParts(trainer=Noisy),
    "label-flip": NodeParts(trainer=LabelFlipper),
    "sign-flip": NodeParts(trainer=partial(Multiplier, factor=-1)),
    "scale": NodeParts(trainer=partial(Multiplier, factor=SCALE)),
    "nan": NodeParts(trainer=partial(Multiplier, factor=float("nan"))),
    "absent": NodeParts(member=Absentee),
    "free-ride": NodeParts(trainer=FreeRider),
    "copy": NodeParts(trainer=Copier),
    "turncoat": NodeParts(trainer=Turncoat),
    "inflate": NodeParts(claim=_inflated),
    "low-score": NodeParts(voter=collusion.LowScorer),
    "high-score": NodeParts(voter=collusion.HighScorer),
    "false-score": NodeParts(scorer=collusion.FalseScorer),
    "boast": NodeParts(claim=collusion.boastful),
    "rush": NodeParts(claim=collusion.eager, leader=collusion.Rusher),
    "late-appeal": NodeParts(member=collusion.LateAppellant),
    "false-readout": NodeParts(masker=FalseReader),
    "wrong-merge": NodeParts(voter=collusion.WrongMerger),
}


def pick_attackers(attacks: Sequence[str], nodes: int, seed: int) -> dict[int, str]:
    """The kind of attack by node, from entries such as `noise:8`. The same seed picks the same nodes."""
    kinds: list[str] = []
    for attack in attacks:
        match = re.fullmatch(r"(.+):(\d{1,5})", attack)
        if match is None or match[1] not in ATTACKS:
            raise InputError(f"--attack takes KIND:COUNT, not '{attack}'; the kinds are {', '.join(ATTACKS)}")
        kinds += [match[1]] * int(match[2])
    if len(kinds) > nodes:
        raise InputError(f"there cannot be {len(kinds)} attackers among {nodes} nodes")
    return dict(zip(np.random.default_rng([seed, 2]).permutation(nodes).tolist(), kinds, strict=False))
