"""The parts of a node that can be replaced."""

import logging
from collections.abc import Callable
from dataclasses import dataclass

from bgfl.data.rows import Rows
from bgfl.leader.inbox import StepInbox
from bgfl.leader.leading import Leader
from bgfl.leader.session import TaskSession
from bgfl.leader.voting import Voter
from bgfl.node.folder import TaskFolder
from bgfl.node.links import HttpLink, Link
from bgfl.node.masker import Masker
from bgfl.node.member import GroupMember
from bgfl.node.scoring import Scorer
from bgfl.node.trainer import LocalTrainer, Trainer
from bgfl.protocol.grouping import Claim
from bgfl.protocol.traffic import Meter, unmetered


def _as_measured(claim: Claim) -> Claim:
    return claim


@dataclass(frozen=True)
class NodeParts:
    claim: Callable[[Claim], Claim] = _as_measured
    trainer: Callable[[TaskSession, Rows], Trainer] = LocalTrainer
    link: Callable[[TaskSession, str, Meter], Link] = HttpLink
    member: Callable[[TaskSession, Trainer, Callable[[int], Link], TaskFolder, Masker | None], GroupMember] = (
        GroupMember
    )
    masker: Callable[[TaskSession, Callable[[int], Link], TaskFolder], Masker] = Masker
    leader: Callable[[TaskSession, StepInbox], Leader] = Leader
    voter: Callable[[TaskSession, Leader], Voter] = Voter
    scorer: Callable[[TaskSession], Scorer] = Scorer
    meter: Meter = unmetered
    announce: Callable[[str], None] = logging.getLogger("bgfl.split").info
    """Told the plan and the predicted time of each of the site's devices."""
