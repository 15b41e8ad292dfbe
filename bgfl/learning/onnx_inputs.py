"""The front of the ONNX file, which turns raw columns into a network's inputs as `bgfl.data` does."""

import math
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from bgfl.data.cells import is_number, label_key, missing_numbers
from bgfl.data.columns import CLIP
from bgfl.data.dates import DAYS_IN
from bgfl.learning.interface import INPUT
from bgfl.protocol.schema import Column, Scaling, Schema

ENCODED = "bgfl/encoded"
_SECONDS_IN_A_DAY = 86_400
_TRUTH = {"0": "false", "1": "true"}


def encoding_graph(schema: Schema) -> onnx.GraphProto:
    """It works in double precision, and gives ENCODED."""
    graph = _Graph(schema)
    if schema.scaling:
        inputs = [helper.make_tensor_value_info(INPUT, TensorProto.FLOAT, ["rows", *schema.input_shape])]
        encoded = graph.array(schema.scaling)
    else:
        shape: list[str | int] = ["rows", *schema.input_shape[:-1]]
        inputs = [
            helper.make_tensor_value_info(
                column.name, TensorProto.STRING if column.kind == "category" else TensorProto.DOUBLE, shape
            )
            for column in schema.columns
        ]
        features = [feature for column in schema.columns for feature in graph.features(column)]
        encoded = graph.add("Concat", *(graph.add("Unsqueeze", each, [-1]) for each in features), axis=-1)
    graph.nodes.append(helper.make_node("Cast", [encoded], [ENCODED], to=TensorProto.FLOAT))
    output = helper.make_tensor_value_info(ENCODED, TensorProto.FLOAT, ["rows", *schema.input_shape])
    return helper.make_graph(graph.nodes, "encoding", inputs, [output], graph.constants)


class _Graph:
    def __init__(self, schema: Schema) -> None:
        self._schema = schema
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []

    def add(self, operator: str, *operands: Any, **attributes: Any) -> str:
        """An operand is the name of a value, or a constant. Returns the name of the result."""
        names = [operand if isinstance(operand, str) else self._constant(operand) for operand in operands]
        self.nodes.append(helper.make_node(operator, names, [f"bgfl/value{len(self.nodes)}"], **attributes))
        return str(self.nodes[-1].output[0])

    def array(self, scaling: Scaling) -> str:
        along = [-1 if axis == scaling.axis else 1 for axis in range(len(self._schema.input_shape))]
        values = self._double(INPUT)
        means, scales = (np.reshape(each, along).astype(np.float64) for each in (scaling.means, scaling.scales))
        return self._standardised(values, self._missing(values), means, scales)

    def features(self, column: Column) -> Iterator[str]:
        """In the order of `columns.encode_column`."""
        if column.kind == "category":
            patterns = [_pattern(category) for category in column.categories]
            matches = [self._double(self.add("RegexFullMatch", column.name, pattern=each)) for each in patterns]
            yield from matches
            known = matches or [self._double(self.add("RegexFullMatch", column.name, pattern=r"[^\s\S]"))]
            yield self.add("Sub", 1.0, self.add("Max", *known))
            return
        is_date = column.kind == "date"
        values = self.add("Div", column.name, float(_SECONDS_IN_A_DAY)) if is_date else column.name
        missing = self.add("IsNaN", values) if is_date else self._missing(values)
        if not is_date or column.trend:
            yield self._standardised(values, missing, float(column.mean), float(column.scale))
        if column.marks_missing:
            yield self._double(missing)
        for cycle in column.cycles:
            turns = self.add("Div", values, float(DAYS_IN[cycle]))
            angle = self.add("Mul", self.add("Sub", turns, self.add("Floor", turns)), 2 * math.pi)
            single = self.add("Cast", angle, to=TensorProto.FLOAT)  # not every runtime has a cosine of doubles
            yield from (
                self.add("Where", missing, 0.0, self._double(self.add(wave, single))) for wave in ("Sin", "Cos")
            )

    def _missing(self, values: str) -> str:
        missing = self.add("Or", self.add("IsNaN", values), self.add("IsInf", values))
        for marker in missing_numbers(self._schema.data):
            missing = self.add("Or", missing, self.add("Equal", values, marker))
        return missing

    def _standardised(self, values: str, missing: str, mean: Any, scale: Any) -> str:
        scaled = self.add("Where", missing, 0.0, self.add("Div", self.add("Sub", values, mean), scale))
        return self.add("Clip", scaled, -CLIP, CLIP) if self._schema.data.scale else scaled

    def _double(self, values: str) -> str:
        return self.add("Cast", values, to=TensorProto.DOUBLE)

    def _constant(self, value: Any) -> str:
        self.constants.append(numpy_helper.from_array(np.asarray(value), f"bgfl/constant{len(self.constants)}"))
        return str(self.constants[-1].name)


def _pattern(category: str) -> str:
    """Matches it in any case and spacing, and a number also with zeros before or after it."""
    key = label_key(category)
    spellings = [r"\s+".join(map(re.escape, text.split())) for text in (category, key, _TRUTH.get(key, key))]
    if is_number(key):
        whole, _, fraction = key.removeprefix("-").partition(".")
        decimals = rf"\.{fraction}0*" if fraction else r"(\.0*)?"
        spellings.append(rf"{'-' if key.startswith('-') else '[+]?'}0*{whole}{decimals}")
    return rf"(?i)\s*({'|'.join(dict.fromkeys(spellings))})\s*"
