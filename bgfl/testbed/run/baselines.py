"""Was it worth joining? Each site alone, and all rows pooled, to set beside the federation."""

import math
from collections.abc import Callable, Mapping

from bgfl.api.run_facts import Baselines
from bgfl.data.rows import Rows
from bgfl.learning.central import steps_alone
from bgfl.publisher.drafting import Draft


def measure_baselines(
    draft: Draft,
    shares: Mapping[str, Rows],
    test: Rows,
    federation: dict[str, float],
    note: Callable[[str], None],
) -> Baselines:
    alone = {}
    for name, rows in shares.items():
        note(f"Baselines: training {name} alone.")
        alone[name] = _train_centrally(draft, rows, test)
    note("Baselines: training on all rows pooled.")
    pool = Rows.joined(list(shares.values()))
    return Baselines(alone=alone, federation=federation, pooled=_train_centrally(draft, pool, test))


def _train_centrally(draft: Draft, rows: Rows, test: Rows) -> dict[str, float]:
    """With the task's model, first weights, settings and number of steps, and its way to pick the best version."""
    learner, settings, label = draft.start.learner, draft.settings, draft.label
    best, best_score, best_step = draft.start.weights, -math.inf, 0
    for step, weights in enumerate(steps_alone(learner, draft.start.weights, rows, settings, settings.stop.rounds)):
        score = label.to_chain(learner.metrics(weights, draft.validation)[label.metric])
        if score > best_score or label.scored_by == "sites":  # with no rows to pick by, the last
            best, best_score, best_step = weights, score, step
        if 0 < settings.stop.patience * settings.step.count <= step - best_step:
            break
    return learner.report(best, test)
