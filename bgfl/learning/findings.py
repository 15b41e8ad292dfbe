"""What a run finds on its test rows, for its summary, its report and the model card."""

from pydantic import Field

from bgfl.protocol.base import Record
from bgfl.protocol.learning_settings import LOWER_IS_BETTER


def is_of_one_class(metric: str) -> bool:
    return metric.startswith(("precision_", "recall_"))


class Baselines(Record):
    """Test metrics. `alone` has those of each node, by its name."""

    alone: dict[str, dict[str, float]]
    federation: dict[str, float]
    pooled: dict[str, float]

    def verdict(self, metric: str) -> str | None:
        if metric not in self.federation:
            return None
        sign, joint = -1 if metric in LOWER_IS_BETTER else 1, self.federation[metric]
        gained = sum(metric not in own or sign * (joint - own[metric]) > 0 for own in self.alone.values())
        return f"By {metric}, joining was better than training alone for {gained} of {len(self.alone)} sites."


class Confusion(Record):
    classes: list[str | None] = Field(description="None stands for all the rarer ones, where there are many.")
    counts: list[list[int]] = Field(description="By actual class, and then by predicted class.")
