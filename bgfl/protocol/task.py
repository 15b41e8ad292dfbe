"""What a publisher makes public about a task: its label on the chain and its specification on IPFS."""

import hashlib
import math
from typing import Literal

from pydantic import Field

from bgfl.protocol.appfl_settings import Guarantee
from bgfl.protocol.base import FORMAT, Format, Record
from bgfl.protocol.errors import InputError
from bgfl.protocol.learning_settings import LOWER_IS_BETTER, Metric
from bgfl.protocol.messages import Cid
from bgfl.protocol.schema import Blueprint, Schema
from bgfl.protocol.screening import format1, rule, sites
from bgfl.protocol.settings import TaskSettings
from bgfl.protocol.tensors import Manifest

ScoredBy = Literal["shared", "sites"]
Aggregation = Literal["open", "masked"]
MAX_SCORE = 2**55 - 1
"""As a target, it stands for none."""


class UnknownRuleError(InputError):
    pass


class Label(Record):
    """Enough to list a task and read its scores from the chain alone."""

    format: Format = FORMAT
    name: str
    description: str
    dataset: str
    metric: Metric
    decimals: int = Field(ge=-290, le=290)
    privacy: Guarantee | None = None
    scored_by: ScoredBy = "shared"
    screened: bool = True

    def word_for(self, verdict: str) -> str:
        """Where nothing is screened, the chain records every well-formed update as helpful."""
        return "not screened" if verdict == "helpful" and not self.screened else verdict

    @property
    def screening_rule(self) -> str:
        return sites.RULE if self.scored_by == "sites" else rule.RULE

    def to_chain(self, value: float) -> int:
        """On chain a score is an integer, and higher is better."""
        scaled = value * self._factor
        return round(max(-MAX_SCORE, min(MAX_SCORE - 1, scaled))) if math.isfinite(scaled) else -MAX_SCORE

    def from_chain(self, score: int) -> float:
        return score / self._factor

    @property
    def _factor(self) -> float:
        return (-1 if self.metric in LOWER_IS_BETTER else 1) * 10.0**self.decimals


class Specification(Record):
    """Readable by the whole consortium, since a node needs it to decide whether to join."""

    format: Format = FORMAT
    settings: TaskSettings
    data_schema: Schema
    manifest: Manifest
    frozen: Cid | None
    code: str | None
    keys: dict[str, str]
    """The task's key, sealed to the publisher and to each auditor, by address."""
    screening_rule: str = Field(format1.RULE, max_length=64)
    """Sites that screened by different rules would punish each other. Format 1 had one rule, and did not name it."""

    def check_rule(self, label: Label) -> None:
        if self.screening_rule != (label.screening_rule if self.format == FORMAT else format1.RULE):
            raise UnknownRuleError(f"this release lacks the task's screening rule, {self.screening_rule!r}; upgrade")

    @property
    def blueprint(self) -> Blueprint:
        return Blueprint.of(self.settings, self.data_schema)

    @property
    def code_bytes(self) -> bytes | None:
        return None if self.code is None else self.code.encode()

    @property
    def code_digest(self) -> str | None:
        return None if self.code is None else code_digest(self.code.encode())


def code_digest(code: bytes) -> str:
    return hashlib.sha256(code).hexdigest()
