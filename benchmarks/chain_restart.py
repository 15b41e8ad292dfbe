"""How long the bundled chain takes to answer again after SIGKILL, on a history of submissions and votes."""

import argparse
import os
import signal
import tempfile
import time
from pathlib import Path

from bgfl.chain.client import Admission, Chain, GroupPlan, Offer, Pick
from bgfl.chain.deploy import deploy
from bgfl.chain.state import Ballot, Model, Outcome, Requirements, Role, Rules, Vote
from bgfl.keys.identity import Identity
from bgfl.protocol.cid import cid_from_hash
from bgfl.protocol.grouping import Claim
from bgfl.protocol.ledger import Judgement
from bgfl.protocol.task import Label
from bgfl.protocol.verdicts import Verdict
from bgfl.services.gateway import LocalChain

GROUPS, SIZE = 4, 5


def any_model() -> Model:
    return Model(cid_from_hash(os.urandom(32)), os.urandom(32).hex())


def start_task(publisher: Chain) -> list[Chain]:
    """The nodes of task 1, in the order of their seats."""
    nodes = [Chain(publisher.connection, Identity()) for _ in range(GROUPS * SIZE)]
    identities = [each.identity for each in [publisher, *nodes]]
    publisher.admit([Admission.of(each, Role.NODE | Role.PUBLISHER, "") for each in identities])
    label = Label(name="history", description="", dataset="", metric="accuracy", decimals=6)
    rules = Rules(10**6, 0, 0, 3600, 3600, 2**54, "verdicts")
    publisher.publish(
        Offer(any_model().cid, any_model().cid, any_model(), 0, (), label), Requirements(0, 1, 0, 1, 3600), rules
    )
    for node in nodes:
        node.announce("reachable")
        node.join(1, Claim(100, 1, 1, 0, 0))
    picks = [Pick(node.identity.address, b"") for node in nodes]
    publisher.form_groups(
        1, 100, [GroupPlan(0, 0, 0, picks[at : at + SIZE]) for at in range(0, len(picks), SIZE)], True
    )
    return nodes


def make_history(publisher: Chain, transactions: int) -> None:
    nodes = start_task(publisher)
    task = publisher.reader.refresh().tasks[1]
    while publisher.reader.block < transactions:
        number, turn = len(task.submissions) + 1, task.groups[len(task.submissions) % GROUPS + 1].turn
        judgements = [Judgement(seat, Verdict.HELPFUL, 0, 0) for seat in turn.members]
        nodes[turn.leader - 1].submit(task, turn, any_model().cid, any_model().cid, 10**8, judgements)
        vote = Vote(Ballot(Outcome.ACCEPTED, any_model()), number)
        publisher.reader.refresh()
        for seat in task.poll.order[: task.poll.needed]:
            nodes[seat - 1].vote(task, task.poll, seat, vote)
        publisher.reader.refresh()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--transactions", type=int, default=5000)
    transactions, admin = parser.parse_args().transactions, Identity()
    with tempfile.TemporaryDirectory() as folder, LocalChain(Path(folder), admin.address) as chain:
        connection = deploy(chain.url, admin)
        publisher, began = Chain(connection, admin), time.monotonic()
        make_history(publisher, transactions)
        print(f"{publisher.reader.block:,} transactions took {time.monotonic() - began:.1f} s to make")

        os.kill(chain.pid, signal.SIGKILL)
        began = time.monotonic()
        chain.start()
        print(f"The restart took {time.monotonic() - began:.1f} s")
        assert Chain(connection).reader.refresh().tasks[1].head == publisher.reader.state.tasks[1].head


if __name__ == "__main__":
    main()
