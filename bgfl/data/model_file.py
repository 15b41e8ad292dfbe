"""A task's own Python file, which may define `build_model`, `loss` and `load_data`."""

import inspect
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from types import ModuleType
from typing import Any
from uuid import uuid4

from bgfl.protocol.errors import BgflError, InputError

FUNCTIONS = ("build_model", "loss", "load_data")
_NAME = "<model file>"


class ModelError(InputError):
    """The task's own code failed, or gave something that cannot be used."""


def run_model_file(code: bytes | None) -> dict[str, Callable[..., Any]]:
    """The functions that it defines. Each call runs the file afresh, so that no two learners share its globals."""
    if code is None:
        return {}
    module = ModuleType(f"bgfl_model_{uuid4().hex}")
    vars(module)["print"] = partial(print, file=sys.stderr)  # standard output carries results
    sys.modules[module.__name__] = module  # dataclasses look their module up
    try:
        with blamed("loading it"):
            exec(compile(code, _NAME, "exec", dont_inherit=True), vars(module))
    finally:
        del sys.modules[module.__name__]
    functions = {name: value for name in FUNCTIONS if callable(value := vars(module).get(name))}
    if not functions:
        raise ModelError(
            "the model file must define build_model(input_shape, outputs), loss(outputs, targets) or load_data(path)"
        )
    return functions


def call_builder(build_model: Callable[..., Any], input_shape: tuple[int, ...], outputs: int) -> Any:
    parameters = inspect.signature(build_model).parameters.values()
    fixed = all(parameter.default is not parameter.empty for parameter in parameters)
    with blamed("build_model(input_shape, outputs)"):
        return build_model() if fixed else build_model(input_shape, outputs)


@contextmanager
def blamed(action: str, kind: type[InputError] = ModelError) -> Iterator[None]:
    """Report whatever the file's code raises, with the last of its lines that ran."""
    try:
        yield
    except BgflError:
        raise
    except (Exception, SystemExit) as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == _NAME]
        cause = f"{type(error).__name__}: {error}"
        if isinstance(error, SyntaxError) and error.filename == _NAME:
            lines, cause = [error.lineno], f"SyntaxError: {error.msg}"
        where = f", line {lines[-1]}" if lines else ""
        raise kind(f"the model file{where}: {action} raised {cause:.600}") from error
