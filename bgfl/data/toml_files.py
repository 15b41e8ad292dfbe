"""Reading the TOML files that users write."""

import tomllib
from pathlib import Path
from typing import Any

from bgfl.protocol.errors import InputError
from bgfl.protocol.settings import BY_SITES, PATH_SETTINGS, TaskSettings


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except ValueError as error:
        raise InputError(f"{path} is not UTF-8 TOML: {error}") from None


def read_task_file(path: Path) -> TaskSettings:
    """Files that it names are found beside it."""
    values = read_toml(path)
    for *sections, key in PATH_SETTINGS:
        table = values.get(sections[0]) if sections else values
        if (
            isinstance(table, dict)
            and isinstance(table.get(key), str)
            and (key, table[key]) != ("validation", BY_SITES)
        ):
            table[key] = str(path.parent / table[key])
    return TaskSettings.from_user(values, str(path))
