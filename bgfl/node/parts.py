"""The parts of a node that can be replaced."""

import logging
from collections.abc import Callable
from dataclasses import dataclass

from bgfl.data.rows import Rows
from bgfl.leader.inbox import Desk
from bgfl.leader.leading import Leader
from bgfl.leader.session import Post
from bgfl.leader.voting import Voter
from bgfl.node.folder import TaskFolder
from bgfl.node.links import HttpLink, Link
from bgfl.node.member import Member
from bgfl.node.trainer import LocalTrainer, Trainer
from bgfl.protocol.grouping import Claim
from bgfl.protocol.traffic import Meter, unmetered


def _as_measured(claim: Claim) -> Claim:
    return claim


@dataclass(frozen=True)
class Conduct:
    claim: Callable[[Claim], Claim] = _as_measured
    trainer: Callable[[Post, Rows], Trainer] = LocalTrainer
    link: Callable[[Post, str, Meter], Link] = HttpLink
    member: Callable[[Post, Trainer, Callable[[int], Link], TaskFolder], Member] = Member
    leader: Callable[[Post, Desk], Leader] = Leader
    voter: Callable[[Post, Leader], Voter] = Voter
    meter: Meter = unmetered
    announce: Callable[[str], None] = logging.getLogger("bgfl.split").info
    """Told the plan and the predicted time of each of the site's devices."""
