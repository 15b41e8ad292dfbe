"""Reads ABI-encoded data that BGFL's own contracts produced.

Every node reads every event, and eth-abi takes ten times as long over each, since it checks for malformed data.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from bgfl.protocol.signatures import checksummed

Parameter = Mapping[str, Any]
_WORD = 32
_from_bytes = int.from_bytes  # binding it takes longer than calling it


class _Layout(NamedTuple):
    """`read` takes the data and the value's position. `size` is None for a value that is stored behind an offset."""

    read: Callable[[bytes, int], Any]
    size: int | None


def decoder(parameters: Sequence[Parameter]) -> Callable[[bytes], dict[str, Any]]:
    """Structs become dictionaries, arrays lists, and addresses checksummed text."""
    read = _struct(parameters).read
    return lambda data: read(data, 0)


def _layout(kind: str, components: Sequence[Parameter]) -> _Layout:
    if array := re.fullmatch(r"(.+)\[(\d*)]", kind):
        return _array(_layout(array[1], components), int(array[2]) if array[2] else None)
    if kind == "tuple":
        return _struct(components)
    if kind == "bytes":
        return _Layout(_bytes, None)
    if kind == "string":  # a member could otherwise stop every reader with one that is not UTF-8
        return _Layout(lambda data, at: _bytes(data, at).decode(errors="replace"), None)
    return _Layout(_WORDS[kind if kind == "bytes32" else kind.rstrip("0123456789")], _WORD)


def _struct(parameters: Sequence[Parameter]) -> _Layout:
    fields, size, is_dynamic = [], 0, False
    for parameter in parameters:
        layout = _layout(parameter["type"], parameter.get("components", ()))
        fields.append((parameter["name"], layout.read, size, layout.size is None))
        size, is_dynamic = size + (layout.size or _WORD), is_dynamic or layout.size is None

    def read(data: bytes, at: int) -> dict[str, Any]:
        values = {}
        for name, read_field, place, is_behind in fields:
            values[name] = read_field(data, at + (_unsigned(data, at + place) if is_behind else place))
        return values

    return _Layout(read, None if is_dynamic else size)


def _array(item: _Layout, length: int | None) -> _Layout:
    def read(data: bytes, at: int) -> list[Any]:
        count, first = (_unsigned(data, at), at + _WORD) if length is None else (length, at)
        if item.size is None:
            return [item.read(data, first + _unsigned(data, first + index * _WORD)) for index in range(count)]
        return [item.read(data, first + index * item.size) for index in range(count)]

    return _Layout(read, None if length is None or item.size is None else length * item.size)


def _unsigned(data: bytes, at: int) -> int:
    return _from_bytes(data[at : at + _WORD])


def _bytes(data: bytes, at: int) -> bytes:
    return data[at + _WORD : at + _WORD + _unsigned(data, at)]


_WORDS: dict[str, Callable[[bytes, int], Any]] = {
    "uint": _unsigned,
    "int": lambda data, at: int.from_bytes(data[at : at + _WORD], signed=True),
    "bool": lambda data, at: bool(data[at + _WORD - 1]),
    "address": lambda data, at: checksummed(data[at + 12 : at + _WORD]),
    "bytes32": lambda data, at: data[at : at + _WORD],
}
