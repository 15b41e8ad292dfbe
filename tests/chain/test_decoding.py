"""The names and types that decoding gives, for every event and result that the contracts have."""

import re

import eth_abi
from eth_utils import collapse_if_tuple, to_checksum_address
from hypothesis import given, settings
from hypothesis import strategies as st

from bgfl.chain import abi

ENTRIES = [entry for name in abi.CONTRACTS for entry in abi.artifact(name)["abi"]]
LISTS = [
    fields for entry in ENTRIES if (fields := entry["inputs"] if entry["type"] == "event" else entry.get("outputs"))
]


def decoder(fields):
    return abi.signature_of({"name": "Any", "inputs": [], "outputs": fields}).decode


def values(kind, components):
    """As the decoder should give them."""
    if array := re.fullmatch(r"(.+)\[(\d*)]", kind):
        return st.lists(values(array[1], components), min_size=int(array[2] or 0), max_size=int(array[2] or 3))
    if kind == "tuple":
        return st.fixed_dictionaries(
            {each["name"]: values(each["type"], each.get("components")) for each in components}
        )
    if number := re.fullmatch(r"(u?)int(\d+)", kind):
        lowest = 0 if number[1] else -(2 ** (int(number[2]) - 1))
        return st.integers(lowest, lowest + 2 ** int(number[2]) - 1)
    return {
        "bool": st.booleans(),
        "address": st.binary(min_size=20, max_size=20).map(to_checksum_address),
        "bytes32": st.binary(min_size=32, max_size=32),
        "bytes": st.binary(max_size=70),
        "string": st.text(max_size=40),
    }[kind]


def positional(value, components):
    if isinstance(value, dict):
        return [positional(value[each["name"]], each.get("components")) for each in components]
    return [positional(item, components) for item in value] if isinstance(value, list) else value


@settings(max_examples=5)
@given(st.data())
def test_what_eth_abi_encodes_is_read_back(data):
    for fields in LISTS:
        expected = data.draw(values("tuple", fields))
        encoded = eth_abi.encode([collapse_if_tuple(field) for field in fields], positional(expected, fields))
        assert decoder(fields)(encoded) == expected


def test_text_that_is_not_utf_8_does_not_stop_a_reader():
    read = decoder([{"name": "reason", "type": "string"}])
    assert read(eth_abi.encode(["bytes"], [b"a\xff"])) == {"reason": "a\ufffd"}
