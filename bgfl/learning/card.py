"""Where a model came from, and the page that tells its users."""

import re
from collections.abc import Iterable, Sequence

from pydantic import Field

from bgfl.protocol.appfl_settings import Guarantee
from bgfl.protocol.base import Record
from bgfl.protocol.schema import Blueprint, Column

_PRIVATE = (
    "Trained with DP-SGD: {} at most, for each example of each site. This does not cover the validation rows, the "
    "sites' row counts, or weights that the task started from."
)
_NOT_PRIVATE = "Trained without differential privacy, so the weights may reveal rows that they were trained on."
_BALANCED = "Every class counted equally in training, so the probabilities overstate how often a rare class occurs."


class Contributor(Record):
    """`credit` is between 0 and 1."""

    address: str
    rows: int
    credit: float


class Provenance(Record):
    """`transaction` is the one that made this version; the metrics map names to values."""

    task: int
    name: str
    version: int
    cid: str
    digest: str
    transaction: str
    chain_id: int
    contract: str
    validation: dict[str, float] = Field(default_factory=dict)
    test: dict[str, float] = Field(default_factory=dict)
    contributors: tuple[Contributor, ...] = ()
    privacy: Guarantee | None = None


def model_card(blueprint: Blueprint, origin: Provenance) -> str:
    schema = blueprint.data_schema
    target = _plain(schema.data.target or "y")
    purpose = f"as one of: {', '.join(map(_plain, schema.classes))}" if schema.classes else "as a quantity"
    facts = {
        "Task": origin.task,
        "Version": origin.version,
        "CID": origin.cid,
        "Digest": origin.digest,
        "Transaction": origin.transaction,
        "Chain": origin.chain_id,
        "Contract": origin.contract,
    }
    metrics = [
        (name, *(f"{scores[name]:.4f}" if name in scores else "" for scores in (origin.validation, origin.test)))
        for name in origin.validation | origin.test
    ]
    contributors = [(node.address, f"{node.rows:,}", f"{node.credit:.3f}") for node in origin.contributors]
    inputs = [(column.name, _treatment(column)) for column in schema.columns]
    sections = [
        f"# {_plain(origin.name)}",
        f"Predicts {target} {purpose}. To use it, run `bgfl predict` with this folder and a data file.",
        *([_BALANCED] if schema.class_weights else []),
        "## Scores",
        _table(("Metric", "Validation", "Test"), metrics),
        "This version was chosen by its validation score, which therefore flatters it.",
        "## Inputs",
        _table(("Column", "Treatment"), inputs) if inputs else f"An array `x` of examples shaped {schema.input_shape}.",
        "`preprocessing.json` describes each input exactly, and `model.json` also holds the training settings.",
        "## Privacy",
        _PRIVATE.format(origin.privacy) if origin.privacy else _NOT_PRIVATE,
        "## Contributors",
        _table(("Node", "Rows", "Credit"), contributors),
        "## On the chain",
        _table(("Item", "Value"), facts.items()),
    ]
    return "\n\n".join(sections) + "\n"


def _treatment(column: Column) -> str:
    if column.kind == "category":
        return f"one of {', '.join(column.categories)}, or other"
    scaled = f"less {column.mean:.6g}, divided by {column.scale:.6g}"
    if column.kind == "number":
        return f"number, {scaled}"
    trend = [f"days since 1970, {scaled}"] if column.trend else []
    return "; ".join(["date", *trend, *(f"its place in the {cycle}" for cycle in column.cycles)])


def _table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *([_plain(str(cell)) for cell in row] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _plain(text: str) -> str:
    """Users' text, with nothing left that Markdown would act on."""
    return re.sub(r"([\\`*\[\]<>|&~]|\b_|_\b)", r"\\\1", " ".join(text.split()))
