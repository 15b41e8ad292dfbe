"""Fine-tuning a finished model on one site's rows, with no chain."""

from pathlib import Path

from bgfl.data.preprocessing import encode
from bgfl.data.sources import Data, hold_out
from bgfl.learning.card import Tuning
from bgfl.learning.export import DESCRIPTION, WEIGHTS, export_model
from bgfl.learning.learner import Learner
from bgfl.learning.trained import TrainedModel
from bgfl.protocol.errors import InputError
from bgfl.protocol.learning_settings import TrainingSettings

_HELD_OUT = 0.2
_GENTLER = 3


def tune(model: TrainedModel, data: Data, out: Path, rounds: int = 10, learning_rate: float | None = None) -> Tuning:
    """Saves the weights with the least loss on held-out rows. Those that it starts from compete too."""
    if (out / DESCRIPTION).exists() or (out / WEIGHTS).exists():
        raise InputError(f"{out} already holds a model; choose another folder, or move it away")
    exported, source = model.exported, model.read(data)
    rows, held = (encode(part, model.schema) for part in hold_out(source, model.schema.data, _HELD_OUT, seed=0))
    model.check_fit(source)
    usual = exported.blueprint.training
    rate = usual.learning_rate / _GENTLER if learning_rate is None else learning_rate
    training = TrainingSettings.from_user(usual.model_dump() | {"learning_rate": rate}, "tune")
    blueprint = exported.blueprint.model_copy(update={"training": training, "rounds": rounds})
    learner = Learner(blueprint, frozen=exported.tensors, code=exported.code)
    weights = best = model.weights
    least, best_round = learner.metrics(weights, held)["loss"], 0
    for number in range(1, rounds + 1):
        weights, base = learner.train(weights, rows, seed=number, round=number), weights
        learner.check_converging(base, weights, rows)
        if (loss := learner.metrics(weights, held)["loss"]) < least:
            best, least, best_round = weights, loss, number
    before, after = learner.report(model.weights, held), learner.report(best, held)
    after = {name: value for name, value in after.items() if name in before}
    result = Tuning(rows=len(rows), held_out=len(held), round=best_round, before=before, after=after)
    provenance = exported.provenance.model_copy(update={"tuning": result})
    export_model(out, exported.blueprint, exported.tensors | best, None, provenance, exported.code)
    return result
