"""Format 1's events, the few functions that reading and upgrading take, and the digests of its code."""

import json
from functools import cache
from importlib import resources
from typing import Any

from bgfl.chain.abi import ContractName, Signature, signature_of


@cache
def described() -> dict[ContractName, dict[str, Any]]:
    found: dict[ContractName, dict[str, Any]] = json.loads(resources.read_text(__package__, "contracts.json"))
    return found


@cache
def signatures() -> dict[str, Signature]:
    """By name, and by topic."""
    every = [signature_of(entry) for contract in described().values() for entry in contract["abi"]]
    return {name: each for each in every for name in (each.name, f"0x{each.hash.hex()}")}
