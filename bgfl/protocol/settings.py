"""A task's settings, as users write them in a task file or with `--set`."""

import tomllib
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from bgfl.protocol import appfl_settings as appfl
from bgfl.protocol.base import Record
from bgfl.protocol.errors import InputError
from bgfl.protocol.formulas import CreditRule
from bgfl.protocol.learning_settings import DataSettings, Metric, ModelSettings, Parameters, TrainingSettings
from bgfl.protocol.split_settings import Split, SplitBits, SplitCuts, check_cuts

Strategy = Literal["bgfl", "fedavg", "random", "median", "trimmed-mean", "multi-krum"]
Aggregation = Literal["auto", "open", "masked"]
Address = Annotated[str, Field(pattern="^0x[0-9a-fA-F]{40}$")]
BY_SITES = "sites"
"""In place of a file of validation rows."""
_WEEK = 7 * 24 * 3600


class SelectionSettings(Record):
    compute: float = Field(0, ge=0, le=1e12, description="F: the least total compute, in GFLOPS.")
    latency: float = Field(
        60, gt=0, le=3600, description="C: the most seconds that a node may take to reach the chain."
    )
    reputation: float = Field(
        0, ge=0, le=1, description="R: the least reputation with this publisher. A newcomer has 0.5."
    )
    min_nodes: int = Field(2, ge=1, le=65_535, description="With fewer eligible nodes the task fails.")
    max_nodes: int = Field(65_535, ge=1, le=65_535, description="Take this many at most, by contribution.")
    participants: tuple[str, ...] = Field(
        (), description="Members or organisations that may take part; by default those in your connection file."
    )
    window: int = Field(120, ge=1, le=_WEEK, description="Seconds to join. It ends early once all have answered.")


class GroupSettings(Record):
    method: Literal["kmeans", "dbscan"] = Field("kmeans", description="Clusters nodes by position and compute.")
    count: int | None = Field(
        None, ge=1, description="K-means groups; by default one for every four nodes, or ten under masks."
    )
    radius: float = Field(0.3, gt=0, description="DBSCAN's neighbourhood, as a share of the nodes' spread.")


class StepSettings(Record):
    count: int = Field(1, ge=1, le=100, description="Synchronous steps in each submission.")
    quorum: float = Field(0.6, ge=0, le=1, description="The share of members after which the grace begins.")
    grace: float = Field(5, ge=0, description="Seconds to wait after the quorum, or as long as it took if longer.")
    deadline: int = Field(600, ge=1, le=_WEEK, description="Seconds after which a step closes in any case.")
    silence: float = Field(
        5, gt=0, description="Seconds without contact until a node counts as down; 1 more for each 8 MiB of model."
    )
    decay: float = Field(0.95, gt=0, le=1, description="q: a late update counts q times less for each version of lag.")
    weighting: appfl.Weighting = None

    @property
    def is_asynchronous(self) -> bool:
        """Whether a step closes at its first update."""
        return not self.quorum and not self.grace


class VoteSettings(Record):
    deadline: int | None = Field(
        None, ge=1, le=_WEEK, description="Seconds for the committee, then for all; by default it suits the model."
    )
    fetch: float = Field(5, gt=0, description="Seconds to fetch from IPFS, beyond one for each MiB of the model.")


class StopSettings(Record):
    rounds: int = Field(30, ge=1, le=1_000_000, description="A round has about one submission from each group.")
    target: float | None = Field(None, description="Stop once the validation score is this good.")
    patience: int = Field(0, ge=0, le=1_000_000, description="Stop after this many rounds with no gain; 0 is off.")
    time_limit: int = Field(0, ge=0, le=52 * _WEEK, description="Stop after this many seconds; 0 is off.")


class TaskSettings(Record):
    name: str = Field("task", min_length=1, max_length=100, description="Shown in lists.")
    description: str = Field("", max_length=500, description="Shown to every member of the consortium.")
    dataset: str = Field("default", min_length=1, max_length=100, description="The name under which sites hold it.")
    validation: str | None = Field(
        None, description="Rows that every participant reads. With none, each site scores on rows of its own."
    )
    example: str | None = Field(
        None, description="With no validation rows: made-up or public ones that fix the schema. They are not sent."
    )
    metric: Metric | None = Field(None, description="Picks the best version; by default it suits the data.")
    seed: int = Field(0, ge=0, lt=2**32, description="Fixes the initial weights, the groups and the shuffling.")
    strategy: Strategy = Field("bgfl", description="How a group combines its updates.")
    credit: CreditRule | None = Field(None, description="How credit moves; by default 'verdicts' under bgfl.")
    screening: bool | None = Field(None, description="Judge updates on the validation rows; by default under bgfl.")
    verify: Literal["full", "light"] = Field("full", description="Whether voters check each update or the result.")
    aggregation: Aggregation = Field("auto", description="Whether updates are masked; 'auto' masks if a site asks.")
    leader_trains: bool = Field(True, description="The paper's leaders only aggregate.")
    accelerate: bool | None = Field(
        None, description="Momentum and drift correction at each node; by default if it suits."
    )
    momentum: appfl.Momentum = 0
    compression: appfl.Compression = "none"
    compression_keep: appfl.CompressionKeep = None
    compression_skip: appfl.CompressionSkip = None
    auditors: tuple[Address, ...] = Field((), description="Admitted accounts that also get the task's key.")
    split: Split = "off"
    split_bits: SplitBits = 32
    split_cuts: SplitCuts = ()
    data: DataSettings = Field(default_factory=DataSettings)
    model: ModelSettings = Field(default_factory=ModelSettings)
    training: TrainingSettings = Field(default_factory=TrainingSettings)
    parameters: Parameters = Field(default_factory=dict, description="Your own values, for the model file's code.")
    selection: SelectionSettings = Field(default_factory=SelectionSettings)
    groups: GroupSettings = Field(default_factory=GroupSettings)
    step: StepSettings = Field(default_factory=StepSettings)
    vote: VoteSettings = Field(default_factory=VoteSettings)
    stop: StopSettings = Field(default_factory=StopSettings)
    imdus: appfl.ImdusSettings = Field(default_factory=appfl.ImdusSettings)
    privacy: appfl.PrivacySettings = Field(default_factory=appfl.PrivacySettings)

    @model_validator(mode="after")
    def _check_selection(self) -> Self:
        if self.selection.max_nodes < self.selection.min_nodes:
            raise ValueError("selection.max_nodes is less than selection.min_nodes")
        return self

    @model_validator(mode="after")
    def _check_split(self) -> Self:
        check_cuts(self.split, self.split_cuts)
        if self.split != "off" and self.privacy.guarantee:
            raise ValueError("privacy.epsilon needs split = 'off', since devices cannot train with DP-SGD")
        if self.split != "off" and self.training.max_norm:
            raise ValueError("training.max_norm needs split = 'off', since no device sees a whole gradient")
        return self

    @model_validator(mode="after")
    def _check_weighting(self) -> Self:
        if self.step.weighting == "fedasync" and self.step.count > 1:
            raise ValueError("step.weighting 'fedasync' takes step.count = 1")
        return self

    @model_validator(mode="after")
    def _check_acceleration(self) -> Self:
        if self.accelerate and (self.privacy.guarantee or self.split != "off" or self.step.count > 1):
            raise ValueError("accelerate cannot go with privacy.epsilon, split, or step.count above 1")
        return self

    @model_validator(mode="after")
    def _check_masks(self) -> Self:
        if self.aggregation == "masked" and (needs := self.needing_open_updates):
            raise ValueError(
                f"{' and '.join(needs)} cannot work on masked updates; drop that, or set aggregation = 'open'"
            )
        return self

    @property
    def needing_open_updates(self) -> list[str]:
        """The settings that read one member's update, or that members could not check under masks."""
        needs = {
            "aggregation = 'open'": self.aggregation == "open",
            f"strategy = '{self.strategy}'": self.strategy not in ("bgfl", "fedavg"),
            "compression": self.packs or self.skip,
            "step.quorum = 0": not self.step.quorum,
            "step.count above 1": self.step.count > 1,
            f"step.weighting = '{self.step.weighting}'": self.step.weighting not in (None, "average"),
            "verify = 'light'": self.verify == "light",
            "credit = 'sigmoid'": self.credit_rule == "sigmoid",
            "imdus.claims": self.imdus.claims,
        }
        return [name for name, is_used in needs.items() if is_used]

    @property
    def credit_rule(self) -> CreditRule:
        return self.credit or ("verdicts" if self.strategy == "bgfl" else "none")

    @property
    def screens(self) -> bool:
        return self.strategy == "bgfl" if self.screening is None else self.screening

    @property
    def suits_acceleration(self) -> bool:
        """Whether each turn moves the model by the plain mean of whole updates, which acceleration takes it to be."""
        is_plain = self.weighting == "average" and self.step.count == 1 and not (self.momentum or self.thins)
        return self.strategy == "bgfl" and is_plain

    @property
    def thins(self) -> bool:
        """Whether members send only their largest values."""
        return self.compression in ("auto", "top-k") or self.compression_keep is not None

    @property
    def packs(self) -> bool:
        """Whether updates and groups' results travel in 8 bits."""
        return self.compression == "int8" or self.thins

    @property
    def skip(self) -> float:
        usual = appfl.SKIP if self.compression in ("auto", "skip") else 0
        return usual if self.compression_skip is None else self.compression_skip

    @property
    def weighting(self) -> str:
        return self.step.weighting or ("double" if self.skip or not self.step.quorum else "average")

    def changed(self, changes: Mapping[str, Any], source: str = "--set") -> TaskSettings:
        """A copy with some settings, named like `training.epochs`, replaced."""
        values = self.model_dump(exclude_unset=True)
        for name, value in changes.items():
            *sections, key = name.split(".")
            table = values
            for section in sections:
                if not isinstance(table.get(section), dict):
                    table[section] = {}
                table = table[section]
            table[key] = value
        return TaskSettings.from_user(values, source)

    def without_paths(self) -> TaskSettings:
        """Where the publisher keeps its files is nobody else's business."""
        names = self.dotted_names()
        return self.changed({name: None for path in PATH_SETTINGS if (name := ".".join(path)) in names})


PATH_SETTINGS = (("validation",), ("example",), ("model", "file"), ("model", "start_from"))


def parse_assignment(text: str) -> tuple[str, Any]:
    """`KEY=VALUE`, where the value is TOML or else a bare word."""
    name, equals, value = (part.strip() for part in text.partition("="))
    if not equals or not name:
        raise InputError(f"--set takes KEY=VALUE, such as training.epochs=3, not '{text}'")
    try:
        return name, tomllib.loads(f"value = {value}")["value"]
    except tomllib.TOMLDecodeError:
        return name, value
