"""The base of every record that is stored, sent or read from a user's file."""

from difflib import get_close_matches
from typing import Any, Final, Literal, Self, get_args

from pydantic import BaseModel, ConfigDict, ValidationError

from bgfl.local.buffers import Data
from bgfl.protocol.errors import InputError, ProtocolError

FORMAT: Final = 2
Format = Literal[1, 2]
"""Those that can be read. Only the last is written."""


class Record(BaseModel):
    """Immutable, with no unknown fields, and with one JSON form."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        defer_build=True,
        validate_by_name=True,
        serialize_by_alias=True,
    )

    def to_bytes(self) -> bytes:
        return self.model_dump_json().encode()

    @classmethod
    def from_bytes(cls, data: Data) -> Self:
        """Parse what another participant wrote."""
        try:
            return cls.model_validate_json(bytes(data))
        except ValidationError as error:
            raise ProtocolError(f"malformed {cls.__name__}: {cls._explain(error)}") from None

    @classmethod
    def from_user(cls, values: dict[str, Any], source: str) -> Self:
        """Parse what the user wrote in `source`."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            raise InputError(f"{source}: {cls._explain(error)}") from None

    @classmethod
    def dotted_names(cls) -> list[str]:
        """Every field, with those of nested records as `section.name`."""
        names = []
        for name, field in cls.model_fields.items():
            kinds = (field.annotation, *get_args(field.annotation))
            section = next((kind for kind in kinds if isinstance(kind, type) and issubclass(kind, Record)), None)
            names += [f"{name}.{inner}" for inner in section.dotted_names()] if section else [name]
        return names

    @classmethod
    def _explain(cls, error: ValidationError) -> str:
        problems = []
        for problem in error.errors()[:5]:
            name, value = ".".join(map(str, problem["loc"])), problem["input"]
            if problem["type"] == "extra_forbidden":
                while isinstance(value, dict) and value:
                    key, value = next(iter(value.items()))
                    name += f".{key}"
                problems.append(f"unknown setting '{name}'; the nearest valid one is '{cls._nearest(name)}'")
            else:
                message = problem["msg"].removeprefix("Value error, ")
                given = "" if isinstance(value, dict | bytes) else f" (got {value!r:.60})"
                problems.append(f"{name}: {message}{given}" if name else message)
        return "; ".join(problems)

    @classmethod
    def _nearest(cls, name: str) -> str:
        names = cls.dotted_names()
        misplaced = [valid for valid in names if valid.rpartition(".")[2] == name.rpartition(".")[2]]
        return get_close_matches(name, misplaced or names, n=1, cutoff=0)[0]
