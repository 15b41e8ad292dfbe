"""The settings that serve APPFL-MEN: compression, weighting, claimed errors and privacy. All are off by default."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from bgfl.protocol.base import Record

KEEP, SKIP = 0.04, 0.5
"""What a choice of `compression` means, unless the two settings below say otherwise."""
DELTA, _CLIP = 1e-5, 1.0

Compression = Annotated[
    Literal["none", "auto", "int8", "top-k", "skip"],
    Field(description="How updates are made smaller; 'auto' combines the other three."),
]
CompressionKeep = Annotated[
    float | None, Field(gt=0, le=1, description="The share of an update's values that is sent, the largest first.")
]
CompressionSkip = Annotated[
    float | None, Field(ge=0, description="Skip an upload that is smaller than this times the model's recent steps.")
]
Momentum = Annotated[
    float, Field(ge=0, le=0.99, description="Each version repeats this share of the last one's movement.")
]
Weighting = Annotated[
    Literal["average", "double", "fedasync"] | None,
    Field(description="How far a step moves the model; by default 'average', or 'double' with skips or quorum 0."),
]


class ImdusSettings(Record):
    claims: bool = Field(False, description="Each update states its error, which is checked and counts in its weight.")
    reliability: bool = Field(False, description="Ask a node less often the more steps it has missed.")


class Guarantee(Record):
    """(ε, δ)-differential privacy for each of a site's examples."""

    epsilon: float = Field(gt=0)
    delta: float = Field(DELTA, gt=0, le=0.01)

    def __str__(self) -> str:
        return f"ε = {self.epsilon:g}, δ = {self.delta:g}"


class PrivacySettings(Record):
    epsilon: float | None = Field(
        None, ge=0.05, le=1000, description="Train with DP-SGD, at a cost to each site of this ε at most."
    )
    delta: float = Field(DELTA, ge=1e-12, le=0.01, description="δ; keep it well below 1 ÷ a site's rows.")
    clip: float = Field(_CLIP, gt=0, description="The norm to which each example's gradient is clipped.")
    updates: int | None = Field(
        None, ge=1, le=10**8, description="How many updates a site spreads ε over; by default one for each step."
    )

    @model_validator(mode="after")
    def _check_is_on(self) -> Self:
        if self.epsilon is None and (self.delta, self.clip, self.updates) != (DELTA, _CLIP, None):
            raise ValueError("these settings protect nothing without privacy.epsilon")
        return self

    @property
    def guarantee(self) -> Guarantee | None:
        return None if self.epsilon is None else Guarantee(epsilon=self.epsilon, delta=self.delta)
