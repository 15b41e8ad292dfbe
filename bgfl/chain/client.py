"""Typed calls to the three contracts."""

import time
from collections.abc import Sequence
from dataclasses import astuple
from typing import Any, NamedTuple

from bgfl.chain import abi, clock
from bgfl.chain.abi import ContractName, RevertError
from bgfl.chain.connection import Connection, addresses_of
from bgfl.chain.reader import Reader
from bgfl.chain.rpc import Rpc, RpcError
from bgfl.chain.sender import Receipt, Sender
from bgfl.chain.state import CREDIT_RULES, Model, Outcome, Poll, Requirements, Role, Rules, Submission, Task, Vote
from bgfl.keys.identity import Identity
from bgfl.protocol.base import FORMAT
from bgfl.protocol.cid import cid_to_hash
from bgfl.protocol.errors import InputError
from bgfl.protocol.grouping import Claim
from bgfl.protocol.ledger import Judgement, pack_judgements
from bgfl.protocol.limits import clipped
from bgfl.protocol.site_scores import ScoreReport
from bgfl.protocol.statistics import Question
from bgfl.protocol.task import Label
from bgfl.protocol.turn import Turn

NEEDS_UPGRADE = (
    "the connection file is for contracts of format 1, which can only be read; "
    "the administrator runs `bgfl consortium upgrade`, and sends everyone the new file"
)
ADMISSION_FUNDS = 100 * 10**18
_ADMISSIONS_PER_TRANSACTION = 50
_BLOCKS_PER_BATCH = 500
_FOLLOWER_SECONDS = 0.05
_MOST_GAS = 16_000_000  # EIP-7825 allows little more
_TRANSFER_GAS, _TICK_SECONDS = 21_000, 5


class Admission(NamedTuple):
    account: str
    roles: Role
    signed_encryption_key: bytes
    name: str
    organisation: str = ""

    @classmethod
    def of(cls, member: Identity, roles: Role, name: str) -> Admission:
        return cls(member.address, roles, member.signed_encryption_key, name)


class Pick(NamedTuple):
    account: str
    sealed_key: bytes


class GroupPlan(NamedTuple):
    leader: int
    """Its place in `members`."""
    x: int
    y: int
    members: list[Pick]


class Offer(NamedTuple):
    specification: str
    validation: str
    initial: Model
    initial_score: int
    readers: Sequence[str]
    label: Label


class Chain:
    """One participant's access to a consortium. With no identity it can only read."""

    def __init__(self, connection: Connection, identity: Identity | None = None) -> None:
        self.connection = connection
        self.rpc = Rpc(connection.rpc, connection.certificate)
        self.reader = Reader(connection, self.rpc)
        self._identity = identity
        self._last_sent_in, self._next_tick = 0, 0.0
        self._sender = Sender(self.rpc, connection.chain_id, identity) if identity else None
        self._addresses = dict(zip(abi.CONTRACTS, addresses_of(connection), strict=True))

    @property
    def identity(self) -> Identity:
        if self._identity is None:
            raise InputError("this needs a key, and none was given")
        return self._identity

    def catch_up(self) -> None:
        """Returns once the reader has seen what was last sent. A thread that follows the chain saves the request."""
        reader = self.reader
        with reader.changed:
            is_seen = reader.changed.wait_for(lambda: reader.block >= self._last_sent_in, _FOLLOWER_SECONDS)
        if not is_seen:
            reader.refresh()

    def view(self, contract: ContractName, name: str, *arguments: Any) -> Any:
        """What a view function with one result returns."""
        function = abi.function(contract, name)
        call = {"to": self._addresses[contract], "data": "0x" + function.encode(*arguments).hex()}
        (result,) = function.decode(bytes.fromhex(self._ask(name, "eth_call", call, "latest")[2:])).values()
        return result

    def gas_used(self, first_block: int, last_block: int) -> int:
        total = 0
        for start in range(first_block, last_block + 1, _BLOCKS_PER_BATCH):
            numbers = range(start, min(last_block + 1, start + _BLOCKS_PER_BATCH))
            blocks = self.rpc.batch("eth_getBlockByNumber", [(hex(number), False) for number in numbers])
            total += sum(int(block["gasUsed"], 16) for block in blocks)
        return total

    def admit(self, admissions: Sequence[Admission], funds: int = ADMISSION_FUNDS) -> None:
        """`funds` is the wei that each gets for its gas."""
        for at in range(0, len(admissions), _ADMISSIONS_PER_TRANSACTION):
            batch = admissions[at : at + _ADMISSIONS_PER_TRANSACTION]
            self._transact("Consortium", "admit", batch, value=funds * len(batch))

    def revoke(self, account: str) -> None:
        self._transact("Consortium", "revoke", account)

    def announce(self, endpoint: str) -> None:
        self._transact("Consortium", "announce", endpoint, self.identity.signed_encryption_key)

    def ask(self, question: Question) -> str:
        """The transaction's hash."""
        return str(self._transact("Consortium", "ask", question.to_bytes())["transactionHash"])

    def answer(self, survey: int, statistics: str | None, refusal: str) -> None:
        cid = cid_to_hash(statistics) if statistics else bytes(32)
        self._transact("Consortium", "answer", survey, cid, clipped(refusal))

    def attest(self, task: int, report: ScoreReport) -> None:
        data = report.to_bytes()
        self._transact("TaskRelease", "attest", task, data, gas=100_000 + 100 * len(data))

    def carry(self, account: str, publisher: str, credits: Sequence[int]) -> None:
        self._transact("Consortium", "carry", account, publisher, credits)

    def publish(self, given: Offer, needs: Requirements, rules: Rules) -> int:
        files = cid_to_hash(given.specification), cid_to_hash(given.validation), _model(given.initial)
        offer = *files, given.initial_score, given.readers, given.label.model_dump_json()
        encoded_rules = *rules[:-2], CREDIT_RULES.index(rules.credit_rule), rules.rounds_need_majority
        return int(self._transact("TaskRelease", "publish", offer, needs, encoded_rules)["logs"][0]["topics"][1], 16)

    def join(self, task: int, claim: Claim) -> None:
        self._transact("TaskRelease", "join", task, astuple(claim))

    def decline(self, task: int, reason: str) -> None:
        self._transact("TaskRelease", "decline", task, clipped(reason))

    def form_groups(self, task: int, median_rows: int, plans: Sequence[GroupPlan], last: bool) -> None:
        self._transact("TaskRelease", "formGroups", task, median_rows, plans, last)

    def enrol(self, task: int, account: str, group: int, sealed_key: bytes) -> None:
        self._transact("TaskRelease", "enrol", task, account, group, sealed_key)

    def abandon(self, task: int) -> None:
        self._enforce("TaskRelease", "abandon", task)

    def cancel(self, task: int) -> None:
        self._transact("TaskRelease", "cancel", task)

    def submit(
        self, task: Task, turn: Turn, record: str, change: str, weight: int, judgements: Sequence[Judgement]
    ) -> None:
        submission = cid_to_hash(record), cid_to_hash(change), weight, pack_judgements(judgements)
        self._transact("GlobalAggregation", "submit", task.number, turn.group, turn.number, *submission, gas=_gas(task))

    def vote(self, task: Task, poll: Poll, seat: int, vote: Vote) -> None:
        cast = (vote.ballot.choice, _model(vote.ballot.model), vote.score), clipped(vote.reason)
        is_contested = poll.widened or any(other[:2] != vote[:2] for other in list(poll.votes.values()))
        gas = _MOST_GAS if is_contested else _gas(task)
        self._transact("GlobalAggregation", "vote", task.number, poll.number, seat, *cast, gas=gas)

    def dispute(self, task: Task, submission: Submission, seat: int, choice: Outcome, reason: str) -> None:
        place = 1 + sum(each.number < submission.number for each in task.accepted)
        arguments = task.number, place, submission.number, seat, choice, clipped(reason)
        self._transact("GlobalAggregation", "dispute", *arguments)

    def report_fault(self, task: int, seat: int, turn: Turn, cause: str) -> None:
        self._transact("GlobalAggregation", "reportFault", task, seat, turn.number, clipped(cause))

    def rekey(self, task: int, seat: int, bundle: bytes) -> None:
        self._transact("GlobalAggregation", "rekey", task, seat, bundle)

    def complain(self, task: Task, seat: int, turn: Turn) -> None:
        self._transact("GlobalAggregation", "complain", task.number, seat, turn.number, gas=_gas(task))

    def appeal(self, task: int, seat: int, update: str) -> None:
        self._transact("GlobalAggregation", "appeal", task, seat, cid_to_hash(update))

    def move(self, task: int, seat: int, group: int) -> None:
        self._transact("GlobalAggregation", "move", task, seat, group)

    def expire_turn(self, task: int, turn: Turn) -> None:
        self._enforce("GlobalAggregation", "expireTurn", task, turn.group, turn.number)

    def expire_vote(self, task: int, poll: Poll) -> None:
        self._enforce("GlobalAggregation", "expireVote", task, poll.number)

    def expire_task(self, task: int) -> None:
        self._enforce("GlobalAggregation", "expireTask", task)

    def _enforce(self, contract: ContractName, name: str, *arguments: Any) -> None:
        """A call that a deadline allows. Where the chain's clock stands still, an empty transaction first moves it."""
        try:
            self._transact(contract, name, *arguments)
        except RevertError:
            if time.monotonic() < self._next_tick or not clock.stands_still(self.rpc):
                raise
            assert self._sender is not None
            self._next_tick = time.monotonic() + _TICK_SECONDS
            self._sender.send(self.identity.address, b"", _TRANSFER_GAS)
            self._transact(contract, name, *arguments)

    def _transact(self, contract: ContractName, name: str, *arguments: Any, gas: int = 0, value: int = 0) -> Receipt:
        """Without a gas limit, the estimate also finds a refusal before any gas is spent on it."""
        if self.connection.format != FORMAT:
            raise InputError(NEEDS_UPGRADE)
        to, data = self._addresses[contract], abi.function(contract, name).encode(*arguments)
        call = {"from": self.identity.address, "to": to, "data": "0x" + data.hex(), "value": hex(value)}
        assert self._sender is not None
        # The latest block's clock stands still on an idle chain, so deadlines are tried on the pending one.
        gas = gas or 100_000 + int(self._ask(name, "eth_estimateGas", call, "pending"), 16) * 5 // 4
        receipt = self._sender.send(to, data, gas, value)
        self._last_sent_in = max(self._last_sent_in, int(receipt["blockNumber"], 16))
        if not int(receipt["status"], 16):
            self._ask(name, "eth_call", call, "latest")  # a receipt gives no reason
            raise RevertError(name, "the state changed while it was being sent")
        return receipt

    def _ask(self, function: str, method: str, call: dict[str, str], block: str) -> str:
        try:
            return str(self.rpc.call(method, call, block))
        except RpcError as error:
            if name := abi.error_name(error.data):
                raise RevertError(function, name) from None
            raise


def _gas(task: Task) -> int:
    """Enough for the call that happens to decide a vote or an election, which no estimate can foresee."""
    largest = max(len(group.members) for group in task.groups.values())
    return min(_MOST_GAS, 1_500_000 + 60_000 * largest + 5_000 * len(task.seats))


def _model(model: Model | None) -> tuple[bytes, bytes]:
    return (cid_to_hash(model.cid), bytes.fromhex(model.digest)) if model else (bytes(32), bytes(32))
