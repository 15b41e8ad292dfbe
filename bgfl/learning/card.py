"""Where a model came from, and the page that tells its users."""

import re
from collections.abc import Iterable, Sequence
from typing import get_args

from pydantic import Field

from bgfl.learning.findings import Baselines, Confusion, is_of_one_class
from bgfl.protocol.appfl_settings import Guarantee
from bgfl.protocol.base import Record
from bgfl.protocol.learning_settings import LOWER_IS_BETTER, Metric
from bgfl.protocol.schema import Blueprint, Column, Schema, Target
from bgfl.protocol.task import Aggregation, ScoredBy
from bgfl.protocol.vetting import Vetting

_PRIVATE = (
    "Trained with DP-SGD: {} at most, for each example of each site. This does not cover the validation rows, the "
    "sites' row counts, or weights that the task started from."
)
_NOT_PRIVATE = "Trained without differential privacy, so the weights may reveal rows that they were trained on."
_CALIBRATED = "Every class counts equally, so a rare class is predicted even where it is not the likeliest."
_BALANCED = "Every class counted equally in training, so the probabilities overstate how often a rare class occurs."

_UPDATES = {
    "masked": "Updates were masked, so only sums of three organisations or more were opened.",
    "open": "Updates were open, so whoever holds the task's key can read each site's update.",
}
_SCORED_ON = {
    "shared": "The validation score is on rows that the publisher shared. It chooses the result, and so flatters it.",
    "sites": "The validation score is pooled from what the sites reported for their own rows, and cannot be checked.",
}


class Contributor(Record):
    """`credit` is between 0 and 1. `scores` are what it reported for its own rows."""

    address: str
    rows: int
    credit: float
    name: str = ""
    organisation: str = ""
    scores: dict[str, float] = Field(default_factory=dict)


class Tuning(Record):
    """Training on one site's own rows, after the task. The scores are those of the rows that were held out."""

    rows: int
    held_out: int
    round: int
    before: dict[str, float]
    after: dict[str, float]


class Provenance(Record):
    """`transaction` is the one that made this version; the metrics map names to values."""

    task: int
    name: str
    version: int
    cid: str
    digest: str
    transaction: str
    block: int | None = None
    block_hash: str | None = None
    """Of the chain's head at export, so that a rewritten past shows."""
    verified: str | None = None
    best_version: int | None = None
    vetting: Vetting | None = None
    aggregation: Aggregation | None = None
    screened: bool = True
    scored_by: ScoredBy = "shared"
    chain_id: int
    contract: str
    validation: dict[str, float] = Field(default_factory=dict)
    test: dict[str, float] = Field(default_factory=dict)
    confusion: Confusion | None = None
    baselines: Baselines | None = None
    contributors: tuple[Contributor, ...] = ()
    privacy: Guarantee | None = None
    tuning: Tuning | None = None


def model_card(blueprint: Blueprint, origin: Provenance) -> str:
    schema = blueprint.data_schema
    facts = {
        "Task": origin.task,
        "Digest": origin.digest,
        "Transaction": origin.transaction,
        "Chain": origin.chain_id,
        "Contract": origin.contract,
        "Block at export": f"{origin.block}, {origin.block_hash}",
    }
    contributors = [
        (node.name, node.organisation, node.address, f"{node.rows:,}", f"{node.credit:.3f}")
        for node in origin.contributors
    ]
    inputs = [(column.name, _treatment(column)) for column in schema.columns]
    sections = [
        f"# {_plain(origin.name)}",
        *_purpose(schema),
        *([_CALIBRATED if schema.calibrates else _BALANCED] if schema.class_weights else []),
        *_tuning(origin.tuning),
        "## How it was made",
        *_making(origin),
        "## Scores before tuning" if origin.tuning else "## Scores",
        _scores({"Validation": origin.validation, "Test": origin.test}),
        _SCORED_ON[origin.scored_by],
        *_site_scores(origin.contributors),
        *_baselines(origin.baselines, next(iter(origin.validation), "")),
        *_confusion(origin.confusion),
        "## Inputs",
        _table(("Column", "Treatment"), inputs) if inputs else _arrays(schema),
        "`preprocessing.json` describes each input exactly, and `model.json` also holds the training settings.",
        "## Privacy",
        _PRIVATE.format(origin.privacy) if origin.privacy else _NOT_PRIVATE,
        "## Contributors",
        _table(("Node", "Organisation", "Address", "Rows", "Credit"), contributors),
        "## On the chain",
        _table(("Item", "Value"), facts.items()),
    ]
    return "\n\n".join(sections) + "\n"


def _purpose(schema: Schema) -> list[str]:
    if schema.kind == "custom":
        return ["Its own code, in `exported_model.py`, says what it predicts and from what."]
    names = ", ".join(_plain(column.name) for column in schema.columns)
    window = f" in a unit's last {schema.data.window} rows" if schema.data.window > 1 else ""
    return [
        *(f"Predicts **{_plain(target.name)}**, {_range(target, schema)}." for target in schema.all_targets),
        f"It reads {f'these columns{window}: {names}' if names else f'arrays of shape {schema.input_shape}'}. "
        "To use it, run `bgfl predict` with this folder and a data file.",
    ]


def _range(target: Target, schema: Schema) -> str:
    if target.classes:
        return f"as one of {len(target.classes)} classes: {', '.join(map(_plain, target.classes))}"
    data = schema.data
    unit = "that column's own unit"
    if data.remaining_life:
        unit = f"the unit of {_plain(data.time)}, or days if it holds dates" if data.time else "rows"
    cap = "" if data.cap is None else f" Values above {data.cap:g} counted as {data.cap:g}."
    return f"a quantity in {unit}.{cap} It had a mean of {target.mean:.4g} and a spread of {target.scale:.4g}"


def _arrays(schema: Schema) -> str:
    if schema.own.as_given:
        return "Whatever the model's own code reads from a path."
    return f"An array `x` of examples shaped {schema.input_shape}."


def _making(origin: Provenance) -> list[str]:
    which = f"This is version {origin.version}, with the CID {_plain(origin.cid)}."
    if origin.best_version is not None:
        best = "It" if origin.best_version == origin.version else f"Version {origin.best_version}"
        which += f" {best} was the task's best at export."
    points = [which]
    if vetting := origin.vetting:
        sides = {"Accepted": vetting.accepted_by, "Opposed": vetting.opposed_by}
        votes = (f"{word} by {_plain(', '.join(names))}." for word, names in sides.items() if names)
        points.append(" ".join([f"**{vetting.state.capitalize()}.** {vetting.summary}", *votes]))
    points.append(_plain(origin.verified or "") or "It was not made again at export. `bgfl audit` does that.")
    if origin.aggregation:
        screening = "They were screened for harm." if origin.screened else "They were not screened."
        points.append(f"{_UPDATES[origin.aggregation]} {screening}")
    return ["\n".join(f"- {point}" for point in points)]


def _site_scores(sites: Sequence[Contributor]) -> list[str]:
    if not any(site.scores for site in sites):
        return []
    return ["### At each site", _compared("Site", [(site.name, site.scores) for site in sites])]


def _baselines(baselines: Baselines | None, metric: str) -> list[str]:
    if baselines is None:
        return []
    alone = [(f"{name} alone", scores) for name, scores in baselines.alone.items()]
    return [
        "### Did federating pay?",
        " ".join(filter(None, [baselines.verdict(metric), "These scores are on the test rows."])),
        _compared("Trained by", [("Federation", baselines.federation), ("All rows pooled", baselines.pooled), *alone]),
    ]


def _confusion(confusion: Confusion | None) -> list[str]:
    if confusion is None:
        return []
    names = ["(all others)" if name is None else name for name in confusion.classes]
    rows = [(name, *counts) for name, counts in zip(names, confusion.counts, strict=True)]
    return [
        "### Confusion matrix",
        "Each cell counts the test rows of one class that were predicted as the class above it.",
        _table(("Actual class", *map(_plain, names)), rows),
    ]


def _compared(heading: str, lines: Sequence[tuple[str, dict[str, float]]]) -> str:
    names = dict.fromkeys(name for _, scores in lines for name in scores if not is_of_one_class(name))
    rows = [(who, *(_figure(scores.get(name)) for name in names)) for who, scores in lines]
    return _table((heading, *map(_plain, names)), rows)


def _figure(score: float | None) -> str:
    return "" if score is None else f"{score:#.4g}"


def _tuning(tuning: Tuning | None) -> list[str]:
    if tuning is None:
        return []
    return [
        "## Tuning",
        f"These are not the weights on the chain. They were tuned on {tuning.rows:,} local rows, without differential "
        f"privacy. Round {tuning.round} did best on {tuning.held_out:,} others:",
        _scores({"Before": tuning.before, "After": tuning.after}),
    ]


def _scores(columns: dict[str, dict[str, float]]) -> str:
    names = dict.fromkeys(name for scores in columns.values() for name in scores)
    rows = [(name, *(_figure(scores.get(name)) for scores in columns.values()), _better(name)) for name in names]
    return _table(("Metric", *columns, "Better"), rows)


def _better(metric: str) -> str:
    """That of one class or target has its name after it. An own metric's direction may be unknown."""
    known = next((name for name in get_args(Metric) if f"{metric}_".startswith(f"{name}_")), None)
    return "" if known is None else "lower" if known in LOWER_IS_BETTER else "higher"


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
