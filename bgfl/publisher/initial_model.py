"""The model that a task starts from."""

from dataclasses import dataclass
from pathlib import Path

from bgfl.data.cells import label_key, name_key
from bgfl.data.preprocessing import fit_schema
from bgfl.data.rows import Rows
from bgfl.data.sources import Source
from bgfl.learning.export import Exported, load_export
from bgfl.learning.learner import Learner
from bgfl.learning.models import network_kind
from bgfl.learning.pretrained import overlay, read_weights
from bgfl.learning.recipes import suited_training
from bgfl.learning.trial import try_model
from bgfl.protocol.errors import InputError
from bgfl.protocol.learning_settings import ModelSettings
from bgfl.protocol.limits import MIB
from bgfl.protocol.schema import Blueprint, Schema
from bgfl.protocol.settings import TaskSettings
from bgfl.protocol.tensors import Tensors

MAX_CODE_BYTES = MIB


@dataclass(frozen=True)
class Start:
    """`notes` say what was chosen for the user."""

    learner: Learner
    weights: Tensors
    frozen: Tensors
    code: bytes | None
    notes: tuple[str, ...] = ()


def plan_blueprint(settings: TaskSettings, validation: Source) -> Blueprint:
    """A task that goes on from an exported model keeps its network, and its encoding as far as the data allows."""
    schema, model = fit_schema(validation, settings.data), settings.model
    if earlier := _earlier(model):
        schema = _continued(schema, earlier.blueprint.data_schema)
        if _is_open(model):
            model = earlier.blueprint.model.model_copy(update={"start_from": model.start_from})
    blueprint = Blueprint(data_schema=schema, model=model, training=settings.training)
    return blueprint if model_code(model) else blueprint.model_copy(update={"training": suited_training(blueprint)})


def model_code(model: ModelSettings) -> bytes | None:
    """The task's own Python file, if it has one."""
    if model.file is None:
        earlier = _earlier(model) if _is_open(model) else None
        return earlier.code if earlier else None
    path = Path(model.file)
    try:
        if path.stat().st_size > MAX_CODE_BYTES:
            raise InputError(f"model.file: {path} is larger than 1 MiB; weights belong in model.start_from")
        return path.read_bytes().decode().encode()
    except OSError as error:
        raise InputError(f"model.file: cannot read {path}: {error.strerror}") from None
    except UnicodeError:
        raise InputError(f"model.file: {path} is not Python source in UTF-8") from None


def prepare_model(blueprint: Blueprint, seed: int, validation: Rows) -> Start:
    """Raises InputError for a model that nodes could not train."""
    code = model_code(blueprint.model)
    learner = Learner(blueprint, seed=seed, code=code)
    weights, frozen = learner.initial()
    network = "the model file's" if learner.is_own else network_kind(blueprint)
    trained, fixed = (sum(tensor.size for tensor in part.values()) for part in (weights, frozen))
    notes = [f"Model: {network}, with {trained:,} weights to train{f' and {fixed:,} frozen' if fixed else ''}."]
    if blueprint.model.start_from:
        path, earlier = Path(blueprint.model.start_from), _earlier(blueprint.model)
        tensors, note = overlay(weights | frozen, earlier.tensors if earlier else read_weights(path), path)
        weights, frozen = ({name: tensors[name] for name in part} for part in (weights, frozen))
        learner = Learner(blueprint, seed=seed, frozen=frozen, code=code)
        notes.append(note)
    if code is not None:
        try_model(blueprint, code, weights, frozen, validation)
    return Start(learner, weights, frozen, code, tuple(notes))


def _earlier(model: ModelSettings) -> Exported | None:
    return load_export(Path(model.start_from)) if model.start_from and Path(model.start_from).is_dir() else None


def _is_open(model: ModelSettings) -> bool:
    return model.kind == "auto" and not model.hidden and not model.file


def _continued(fresh: Schema, earlier: Schema) -> Schema:
    """Weights mean nothing under another scaling, vocabulary or order of classes."""
    kept: list[str] = []
    if _inputs(fresh) == _inputs(earlier):
        kept += ["layout", "input_shape", "columns", "scaling"]
    same_target = (fresh.kind, name_key(fresh.data.target or "")) == (earlier.kind, name_key(earlier.data.target or ""))
    if same_target and {*map(label_key, fresh.classes)} <= {*map(label_key, earlier.classes)}:
        kept += ["classes", "target_mean", "target_scale"]
        kept += ["class_weights"] if len(fresh.classes) < len(earlier.classes) else []
    return fresh.model_copy(update={name: getattr(earlier, name) for name in kept})


def _inputs(schema: Schema) -> object:
    names = {(name_key(column.name), column.kind) for column in schema.columns}
    return names or schema.input_shape, schema.data.window, schema.data.scale
