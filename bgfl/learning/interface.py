"""A model's inputs and outputs, described for a program that uses its weights or its ONNX file without this package."""

from collections.abc import Iterator
from typing import Any

from bgfl.data.cells import missing_keys
from bgfl.data.columns import CLIP
from bgfl.data.dates import DAYS_IN
from bgfl.protocol.schema import Column, Schema

INPUT = "x"
_RULES = {
    "number": "(value - mean) / scale, kept within ±clip if clip is given; 0 if the value is missing",
    "days": "as a number, whose value is the days since 1970-01-01 UTC, with their fraction",
    "is_missing": "1 if the value is missing, else 0",
    "equals": "1 if the value is this one, ignoring case and spacing, else 0",
    "other": "1 if the value is missing or none of those that this column has an 'equals' for, else 0",
    "sine": "sin(2π · days since 1970-01-01 UTC / period); 0 if the date is missing",
    "cosine": "cos(2π · days since 1970-01-01 UTC / period); 0 if the date is missing",
}
_TYPES = {
    "number": "float64, with NaN for a missing value",
    "category": "string",
    "date": "float64: seconds since 1970-01-01 UTC, with NaN for a missing date",
}
_BALANCED = "the probabilities are softmax(logits - log(class_weights)), and the prediction has the largest logit"
_WINDOW = "the features of a unit's last rows in time, oldest first; its first row stands in for those before it"


def output_name(schema: Schema, name: str = "") -> str:
    name = name or ("prediction" if schema.kind == "regression" else "probabilities")
    return f"model_{name}" if any(column.name == name for column in schema.columns) else name


def describe(schema: Schema) -> dict[str, Any]:
    """`columns` are what the ONNX file takes. `input` is what the network takes, after the rules."""
    data = schema.data
    if not schema.own.takes_x:
        return {"rule": "only the model's own code knows its inputs and outputs"}
    output = {"name": output_name(schema), "shape": ["rows", schema.outputs], "classes": list(schema.classes)}
    if schema.calibrates:
        output |= {"class_weights": list(schema.class_weights), "rule": _BALANCED}
    shape = ["rows", *schema.input_shape]
    description: dict[str, Any] = {
        "columns": [
            {"name": column.name, "type": _TYPES[column.kind], "shape": shape[:-1]} for column in schema.columns
        ],
        "input": {"name": INPUT, "type": "float32", "shape": shape},
        "output": output | {"targets": [target.name for target in schema.all_targets]},
        "missing": sorted(missing_keys(data)),
        "clip": CLIP if data.scale else None,
    }
    if scaling := schema.scaling:
        along = f"Means and scales have one entry, or one for each index of axis {scaling.axis + 1} of the input"
        return description | {"rule": f"{_RULES['number']}. {along}", "means": scaling.means, "scales": scaling.scales}
    features = [{"column": column.name, **feature} for column in schema.columns for feature in _features(column)]
    if data.window > 1:
        description["window"] = {"rule": _WINDOW, "rows": data.window, "unit": data.unit, "time": data.time}
    rules = {feature["rule"]: _RULES[feature["rule"]] for feature in features}
    return description | {"rules": rules, "features": features}


def _features(column: Column) -> Iterator[dict[str, Any]]:
    """In the order of `columns.encode_column`."""
    if column.kind == "category":
        yield from ({"rule": "equals", "value": value} for value in column.categories)
        yield {"rule": "other"}
    elif column.kind == "number" or column.trend:
        yield {"rule": "days" if column.trend else "number", "mean": column.mean, "scale": column.scale}
    if column.marks_missing:
        yield {"rule": "is_missing"}
    yield from ({"rule": rule, "period": DAYS_IN[cycle]} for cycle in column.cycles for rule in ("sine", "cosine"))
