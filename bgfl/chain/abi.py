"""Encodes calls to the shipped contracts, and decodes their answers, events and errors."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from importlib import resources
from typing import Any, Literal

import eth_abi.abi
from eth_abi.exceptions import DecodingError
from eth_abi.registry import registry
from eth_hash.auto import keccak
from eth_utils.abi import collapse_if_tuple

from bgfl.protocol.errors import BgflError, ProtocolError
from bgfl.protocol.signatures import checksummed

Parameter = dict[str, Any]
ContractName = Literal["Consortium", "TaskRelease", "GlobalAggregation"]
CONTRACTS: tuple[ContractName, ...] = ("Consortium", "TaskRelease", "GlobalAggregation")

_MEANINGS = {
    "NotAdmin": "only the consortium's administrator may do this",
    "NotPublisher": "the key is not an admitted publisher's, or did not publish this task",
    "NotNode": "the key is not an admitted node's",
    "NotAdmitted": "that account is not a member",
    "AlreadyEnded": "the task has already ended",
    "NotOpen": "the task is not open",
    "NotRunning": "the task is not running",
    "JoinWindowClosed": "the join window has closed",
    "LatencyTooHigh": "its latency to the chain is above the task's limit C",
    "ReputationTooLow": "its reputation is below the task's limit R",
    "NotJoined": "that node has not joined the task",
    "NotAMember": "the node has left the task, and only its publisher can enrol it again",
    "NotDisputable": "all organisations have upheld it already, or it has been undone",
    "DisputeOpen": "another dispute is being voted on; try again when it is settled",
    "TooManyDisputes": "this organisation has lost three disputes in the task",
    "TextTooLong": "a name or endpoint is longer than 256 bytes",
}


class RevertError(BgflError):
    """A contract refused a call. `name` is its Solidity error."""

    def __init__(self, function: str, name: str) -> None:
        self.name, self.meaning = name, _MEANINGS.get(name, name)
        super().__init__(f"the contract refused to {function}: {self.meaning}")


@dataclass(frozen=True)
class Signature:
    name: str
    hash: bytes
    input_types: Sequence[str]
    result_types: Sequence[str]
    name_results: Callable[[Any], Any]
    inputs: Sequence[Parameter]

    def encode(self, *arguments: Any) -> bytes:
        return self.hash[:4] + eth_abi.abi.encode(self.input_types, arguments)

    def arguments(self, call: bytes) -> dict[str, Any]:
        """What `encode` was given."""
        return signature_of({"name": self.name, "inputs": self.inputs}).decode(call[4:])

    def decode(self, data: bytes) -> dict[str, Any]:
        """A function's results, or the fields of an event that are not indexed."""
        try:
            return dict(self.name_results(eth_abi.abi.decode(self.result_types, data)))
        except DecodingError, OverflowError:
            raise ProtocolError(f"the chain's data for {self.name} is not what BGFL's contracts give") from None


@cache
def artifact(contract: ContractName) -> dict[str, Any]:
    loaded: dict[str, Any] = json.loads(resources.files(__package__).joinpath(f"artifacts/{contract}.json").read_text())
    return loaded


@cache
def function(contract: ContractName, name: str) -> Signature:
    return next(signature for signature in _signatures(contract, "function") if signature.name == name)


def decode_log(log: Mapping[str, Any], event: Signature | None = None) -> tuple[str, dict[str, Any]]:
    event = event or _event_of(log["topics"][0])
    return event.name, event.decode(bytes.fromhex(log["data"][2:]))


@cache
def topic(event: str) -> str:
    return next(f"0x{digest.hex()}" for digest, each in _by_hash("event", 32).items() if each.name == event)


def error_name(data: str | None) -> str | None:
    error = _by_hash("error", 4).get(bytes.fromhex(data[2:10])) if data else None
    return error.name if error else None


def load_all() -> None:
    """Does now what the first call and the first event would otherwise do."""
    for signature in _by_hash("event", 32).values():
        registry.get_tuple_decoder(*signature.result_types, strict=True)
    for signature in _by_hash("function", 4).values():
        registry.get_tuple_encoder(*signature.input_types)


@cache
def _event_of(first_topic: str) -> Signature:
    return _by_hash("event", 32)[bytes.fromhex(first_topic[2:])]


@cache
def _by_hash(kind: str, size: int) -> dict[bytes, Signature]:
    return {each.hash[:size]: each for contract in CONTRACTS for each in _signatures(contract, kind)}


@cache
def _signatures(contract: ContractName, kind: str) -> list[Signature]:
    return [signature_of(entry) for entry in artifact(contract)["abi"] if entry["type"] == kind]


def signature_of(entry: Mapping[str, Any]) -> Signature:
    types = [collapse_if_tuple(parameter) for parameter in entry["inputs"]]
    results = entry.get("outputs", [each for each in entry["inputs"] if not each.get("indexed")])
    # Text is read as bytes, or a member could stop every reader with some that is not UTF-8.
    result_types = [collapse_if_tuple(each).replace("string", "bytes") for each in results]
    digest = keccak(f"{entry['name']}({','.join(types)})".encode())
    named = _converter({"type": "tuple", "components": results})
    return Signature(entry["name"], digest, types, result_types, named, entry["inputs"])


def _converter(parameter: Parameter) -> Callable[[Any], Any]:
    """Makes dictionaries of eth-abi's structs, lists of its arrays, and checksummed text of its addresses."""
    kind = parameter["type"]
    if kind.endswith("]"):
        item = _converter(parameter | {"type": kind.rpartition("[")[0]})
        return lambda values: [*map(item, values)]
    if kind == "tuple":
        fields = [(each["name"], _converter(each)) for each in parameter["components"]]
        return lambda values: {name: convert(value) for (name, convert), value in zip(fields, values, strict=True)}
    if kind == "string":
        return lambda value: value.decode(errors="replace")
    return checksummed if kind == "address" else lambda value: value
