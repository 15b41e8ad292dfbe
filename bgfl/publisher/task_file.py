"""Writing a task file that explains itself."""

import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import tomlkit

from bgfl.protocol.base import Record
from bgfl.protocol.schema import Blueprint
from bgfl.protocol.settings import TaskSettings

_SHOWN = ("name", "description", "dataset", "validation", "metric", "seed", "data", "model", "training", "stop")
"""Those that a first task may need. Others appear only if they were set."""
_EXAMPLES = {
    "validation": "validation.csv",
    "decimal": ",",
    "day_first": True,
    "unit": "machine",
    "time": "timestamp",
    "cap": 125,
    "file": "model.py",
    "start_from": "weights.safetensors",
}
_PATHS = ("validation", "example", "file", "start_from")


def task_file(settings: TaskSettings, blueprint: Blueprint, notes: Sequence[str], folder: Path) -> str:
    """What was set or chosen stands as a setting, and the rest as a comment. Paths are given from `folder`."""
    effective = settings.model_copy(
        update={"training": blueprint.training, "metric": settings.metric or blueprint.data_schema.default_metric}
    )
    lines = ["# Written by `bgfl init`. A line that begins with # shows a default or an example."]
    lines += [f"# {' '.join(note.split())}" for note in notes]
    names = [name for name in TaskSettings.model_fields if name in _SHOWN or name in settings.model_fields_set]
    sections = [name for name in names if isinstance(getattr(settings, name), Record)]
    lines += _entries(settings, effective, [name for name in names if name not in (*sections, "parameters")], folder)
    for name in sections:
        section = getattr(settings, name)
        lines += ["", f"[{name}]", *_entries(section, getattr(effective, name), type(section).model_fields, folder)]
    if settings.parameters:
        lines += ["", tomlkit.dumps({"parameters": settings.parameters}).strip()]
    return "\n".join(lines) + "\n"


def _entries(given: Record, effective: Record, names: Iterable[str], folder: Path) -> Iterator[str]:
    values = effective.model_dump(mode="json")
    if values.get("targets"):
        values["target"] = None
    for name in names:
        value = values[name]
        is_set = name in given.model_fields_set and value not in (None, [])
        if is_set and name in _PATHS:
            value = os.path.relpath(value, folder)
        if value is None and (value := _EXAMPLES.get(name)) is None:
            continue
        yield from ("", f"# {type(given).model_fields[name].description}")
        yield f"{'' if is_set else '# '}{name} = {tomlkit.item(value).as_string()}"
