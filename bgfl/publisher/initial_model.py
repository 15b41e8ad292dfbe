"""The model that a task starts from."""

import sys
from contextlib import redirect_stdout
from dataclasses import dataclass, replace
from pathlib import Path

from bgfl.data.cells import label_key, name_key
from bgfl.data.code_bundle import read_code
from bgfl.data.model_file import ModelError, check_signature, near_misses, run_model_file
from bgfl.data.packages import check_packages
from bgfl.data.preprocessing import fit_schema
from bgfl.data.rows import Rows
from bgfl.data.sources import Source
from bgfl.learning.approval import approve, require_approval
from bgfl.learning.export import CODE, Exported, is_export, load_export
from bgfl.learning.flower import array_specs, first_parameters
from bgfl.learning.learner import Learner
from bgfl.learning.models import network_kind
from bgfl.learning.pretrained import overlay, read_weights
from bgfl.learning.recipes import suited_training
from bgfl.learning.trial import study_evaluation, try_model
from bgfl.protocol.errors import InputError
from bgfl.protocol.learning_settings import Metric, ModelSettings
from bgfl.protocol.limits import MAX_VALIDATION_BYTES, MIB
from bgfl.protocol.schema import Blueprint, OwnCode, Schema
from bgfl.protocol.settings import TaskSettings
from bgfl.protocol.task import code_digest
from bgfl.protocol.tensors import Tensors


@dataclass(frozen=True)
class Start:
    """`notes` say what was chosen for the user."""

    learner: Learner
    weights: Tensors
    frozen: Tensors
    code: bytes | None
    notes: tuple[str, ...] = ()


def plan_blueprint(settings: TaskSettings, validation: Source) -> Blueprint:
    return blueprint_for(settings, fit_schema(validation, settings.data))


def blueprint_for(settings: TaskSettings, schema: Schema) -> Blueprint:
    """A task that goes on from an exported model keeps its network, and its encoding as far as the data allows."""
    model = settings.model
    if settings.privacy.guarantee:  # each further weight takes its own noise
        columns = tuple(column.model_copy(update={"knots": ()}) for column in schema.columns)
        schema = schema.model_copy(update={"columns": columns})
    if earlier := _earlier(model):
        schema = _continued(schema, earlier.blueprint.data_schema)
        if _is_open(model):
            model = earlier.blueprint.model.model_copy(update={"start_from": model.start_from})
    code = model_code(model)
    blueprint = Blueprint.of(settings, _with_own_functions(schema, code)).model_copy(update={"model": model})
    return blueprint if code else blueprint.model_copy(update={"training": suited_training(blueprint)})


def model_code(model: ModelSettings) -> bytes | None:
    """The task's own code, if it has any. That of a model to start from must be approved."""
    check_packages(model.packages, subject="this machine")
    if model.file is None:
        earlier = _earlier(model) if _is_open(model) else None
        code = earlier.code if earlier else None
        require_approval(code, Path(model.start_from or "", CODE))
        return code
    code = read_code(Path(model.file))
    approve([code_digest(code)])  # whoever names a file has supplied it
    return code


def prepare_model(blueprint: Blueprint, seed: int, validation: Rows) -> Start:
    """Raises InputError for a model that nodes could not train. The learner's blueprint is the one to publish."""
    code = model_code(blueprint.model)
    if code is None:
        return _start(blueprint, seed, None, validation)
    with redirect_stdout(sys.stderr):  # libraries print their progress
        validation = _as_shared(validation)
        start = _start(blueprint, seed, code, validation)
        try_model(start.learner.blueprint, code, start.weights, start.frozen, validation)
    return replace(start, notes=(*start.notes, *_about_code(start.learner.blueprint, code)))


def chosen_metric(settings: TaskSettings, schema: Schema) -> Metric:
    """Raises InputError if the task asks for a score that its model does not give."""
    metric = settings.metric or schema.default_metric
    if metric not in schema.metrics:
        scored = "the model file's evaluation" if schema.own.evaluates else f"a {schema.kind}"
        raise InputError(f"metric '{metric}' does not suit {scored}; use {' or '.join(schema.metrics)}")
    if (settings.imdus.claims or settings.credit_rule == "sigmoid") and not {"accuracy", "r2"} & {*schema.metrics}:
        raise InputError("imdus.claims and credit = 'sigmoid' need an evaluation that gives 'accuracy' or 'r2'")
    return metric


def _start(blueprint: Blueprint, seed: int, code: bytes | None, validation: Rows) -> Start:
    own = blueprint.data_schema.own
    if "make_client" in own.functions:
        weights, frozen = first_parameters(run_model_file(code), validation), Tensors()
        blueprint = _with_own(blueprint, own.model_copy(update={"arrays": array_specs(weights)}))
        learner, network = Learner(blueprint, code=code), "the model file's client"
    else:
        learner = Learner(blueprint, seed=seed, code=code)
        weights, frozen = learner.initial()
        network = "the model file's" if learner.network.is_own else network_kind(blueprint)
    trained, fixed = (sum(tensor.size for tensor in part.values()) for part in (weights, frozen))
    notes = [f"Model: {network}, with {trained:,} weights to train{f' and {fixed:,} frozen' if fixed else ''}."]
    if own.evaluates:
        blueprint = _with_own(blueprint, study_evaluation(learner, weights, validation))
    if blueprint.model.start_from:
        path, earlier = Path(blueprint.model.start_from), _earlier(blueprint.model)
        tensors, note = overlay(weights | frozen, earlier.tensors if earlier else read_weights(path), path)
        weights, frozen = ({name: tensors[name] for name in part} for part in (weights, frozen))
        notes.append(note)
    if own.evaluates or blueprint.model.start_from:
        learner = Learner(blueprint, seed=seed, frozen=frozen, code=code)
    return Start(learner, weights, frozen, code, tuple(notes))


def _as_shared(validation: Rows) -> Rows:
    """As every node will hold them: in memory, and each example drawn once."""
    tensors = validation.to_tensors()
    if (size := sum(tensor.nbytes for tensor in tensors.values())) > MAX_VALIDATION_BYTES:
        raise InputError(f"the validation rows take {size // MIB:,} MiB; the limit is {MAX_VALIDATION_BYTES // MIB:,}")
    return Rows.from_tensors(tensors)


def _with_own(blueprint: Blueprint, own: OwnCode) -> Blueprint:
    return blueprint.model_copy(update={"data_schema": blueprint.data_schema.model_copy(update={"own": own})})


def _with_own_functions(schema: Schema, code: bytes | None) -> Schema:
    functions = run_model_file(code)
    if "make_client" in functions:
        names = ["make_client", "predict"]
    else:
        names = ["train", "evaluate", *["predict"] * schema.own.as_given]
    own = schema.own.model_copy(update={"functions": tuple(name for name in names if name in functions)})
    for name in own.functions:
        check_signature(functions, name)
    if schema.kind == "custom" and not (own.trains and own.evaluates and {"build_model", "make_client"} & {*functions}):
        raise ModelError(
            "these examples are not pairs of one array and a target in numbers, so the model file needs all of "
            "build_model(), train(model, rows, step) and evaluate(model, rows)"
        )
    own = own.model_copy(update={"takes_x": schema.kind != "custom"})
    # Updates are judged by the loss that the loop minimises, and a loop of its own knows of no balancing.
    weights = () if own.trains else schema.class_weights
    calibrates = bool(weights) and "loss" not in functions
    return schema.model_copy(update={"own": own, "class_weights": weights, "calibrates": calibrates})


def _about_code(blueprint: Blueprint, code: bytes) -> list[str]:
    schema, notes = blueprint.data_schema, near_misses(code, run_model_file(code))
    if "train" in schema.own.functions:
        notes.append("Training: the model file's own loop, which gets [training] as step.training.")
    if schema.own.trains and schema.data.balance is True:
        notes.append("Only the metric counts the classes equally; the model file's own training must balance them.")
    if schema.own.evaluates:
        notes.append(f"Scores: the model file's own. Of them, {' or '.join(schema.metrics)} can pick the best version.")
    return notes


def _earlier(model: ModelSettings) -> Exported | None:
    return load_export(Path(model.start_from)) if model.start_from and is_export(Path(model.start_from)) else None


def _is_open(model: ModelSettings) -> bool:
    return model.kind == "auto" and not model.hidden and not model.file


def _continued(fresh: Schema, earlier: Schema) -> Schema:
    """Weights mean nothing under another scaling, vocabulary or order of classes."""
    kept: list[str] = []
    if _inputs(fresh) == _inputs(earlier):
        kept += ["layout", "input_shape", "columns", "scaling"]
    if _outputs(fresh) == _outputs(earlier) and {*map(label_key, fresh.classes)} <= {*map(label_key, earlier.classes)}:
        kept += ["classes", "targets", "target_mean", "target_scale"]
        kept += ["class_weights"] if len(fresh.classes) < len(earlier.classes) else []
    return fresh.model_copy(update={name: getattr(earlier, name) for name in kept})


def _outputs(schema: Schema) -> object:
    return schema.kind, [name_key(target.name) for target in schema.all_targets]


def _inputs(schema: Schema) -> object:
    names = {(name_key(column.name), column.kind) for column in schema.columns}
    return names or schema.input_shape, schema.data.window, schema.data.scale, schema.own.as_given
