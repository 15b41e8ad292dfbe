"""Encodes calls to the shipped contracts, and decodes their answers, events and errors."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from importlib import resources
from typing import Any, Literal

from eth_hash.auto import keccak

from bgfl.chain.decoding import Parameter, decoder
from bgfl.protocol.errors import BgflError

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
    "NotKeyHolder": "only the publisher or a seated node may enrol a newcomer",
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
    decode: Callable[[bytes], dict[str, Any]]
    """Reads a function's results, or the fields of an event that are not indexed."""

    def encode(self, *arguments: Any) -> bytes:
        import eth_abi.abi  # slow to import, and most commands only read

        return self.hash[:4] + eth_abi.abi.encode(self.input_types, arguments)


@cache
def artifact(contract: ContractName) -> dict[str, Any]:
    loaded: dict[str, Any] = json.loads(resources.files(__package__).joinpath(f"artifacts/{contract}.json").read_text())
    return loaded


@cache
def function(contract: ContractName, name: str) -> Signature:
    return next(signature for signature in _signatures(contract, "function") if signature.name == name)


def decode_log(log: Mapping[str, Any]) -> tuple[str, dict[str, Any]]:
    event = _event_of(log["topics"][0])
    return event.name, event.decode(bytes.fromhex(log["data"][2:]))


@cache
def topic(event: str) -> str:
    return next(f"0x{digest.hex()}" for digest, each in _by_hash("event", 32).items() if each.name == event)


def error_name(data: object) -> str | None:
    error = _by_hash("error", 4).get(bytes.fromhex(data[2:10])) if isinstance(data, str) and data[:2] == "0x" else None
    return error.name if error else None


def load_all() -> None:
    """Does now what the first call and the first event would otherwise do."""
    from eth_abi.registry import registry

    _by_hash("event", 32)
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
    signatures = []
    for entry in artifact(contract)["abi"]:
        if entry["type"] == kind:
            types = [_type_of(parameter) for parameter in entry["inputs"]]
            results = entry.get("outputs", [each for each in entry["inputs"] if not each.get("indexed")])
            digest = keccak(f"{entry['name']}({','.join(types)})".encode())
            signatures.append(Signature(entry["name"], digest, types, decoder(results)))
    return signatures


def _type_of(parameter: Parameter) -> str:
    kind: str = parameter["type"]
    if not kind.startswith("tuple"):
        return kind
    return f"({','.join(map(_type_of, parameter['components']))}){kind.removeprefix('tuple')}"
