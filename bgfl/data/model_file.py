"""A task's own Python code: the functions that it may define, and the blame for what they raise."""

import ast
import inspect
import re
import traceback
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from typing import Any

from bgfl.data.code_bundle import ENTRY, code_files
from bgfl.data.importing import PREFIX, Importer
from bgfl.protocol.errors import BgflError, InputError

SIGNATURES = {
    "build_model": "build_model(input_shape, outputs)",
    "loss": "loss(outputs, targets)",
    "load_data": "load_data(path)",
    "train": "train(model, rows, step)",
    "evaluate": "evaluate(model, rows)",
    "predict": "predict(model, rows)",
    "make_client": "make_client(path)",
}
_USUAL_NAMES = {
    "build_model": r"(get|make|create|load|init|new|build)_?(model|net|network)|build",
    "loss": r"(compute_|get_)?(loss|criterion)(_?(fn|func|function))?",
    "load_data": r"(get|load|read|make)_?(data|dataset|rows)s?",
    "train": r"fit|(local_|run_)?train(ing)?(_?(model|fn|step|loop|epoch|one_epoch))?",
    "evaluate": r"(test|eval|evaluate|evaluation|validate|score)(_?(model|fn|step))?",
    "make_client": r"(get|create|build|new|make)_?client|client_fn",
}


class ModelError(InputError):
    """The task's own code failed, or gave something that cannot be used."""


class TrainingCodeError(ModelError):
    """It failed while it trained."""


class Functions(dict[str, Callable[..., Any]]):
    """Those that a model file defines. Its modules can be looked up by name for as long as this is held."""


def run_model_file(code: bytes | None) -> Functions:
    """Each call runs the code afresh, so that no two learners share its globals."""
    functions = Functions()
    if code is None:
        return functions
    importer = Importer(code_files(code))
    weakref.finalize(functions, importer.forget)
    with blamed("loading it"):
        names = vars(importer.load(ENTRY.removesuffix(".py")))
    functions.update({name: value for name in SIGNATURES if callable(value := names.get(name))})
    if not functions:
        wanted = ", ".join(SIGNATURES.values())
        raise ModelError(" ".join([f"the model file must define {wanted}, or some of them.", *near_misses(code, ())]))
    return functions


def near_misses(code: bytes, defined: Functions | tuple[()]) -> list[str]:
    """A warning for each function that nothing calls, and whose name is nearly one that BGFL would call."""
    tree = ast.parse(code_files(code)[ENTRY])
    called = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
    absent, found = [name for name in SIGNATURES if name not in defined], []
    for name in (node.name for node in tree.body if isinstance(node, ast.FunctionDef)):
        usual = [meant for meant in absent if re.fullmatch(_USUAL_NAMES.get(meant, meant), name, re.IGNORECASE)]
        near = usual or get_close_matches(name.lower(), absent, n=1, cutoff=0.75)
        if near and name not in called and name not in SIGNATURES:
            found.append(f"Warning: nothing calls the model file's '{name}'. Did you mean {SIGNATURES[near[0]]}?")
    return found


def check_signature(functions: Functions, name: str) -> None:
    try:
        inspect.signature(functions[name]).bind(*SIGNATURES[name].split(","))
    except TypeError:
        raise ModelError(
            f"the model file's '{name}' is called as {SIGNATURES[name]}. Give it those arguments, or another name"
        ) from None


def call_builder(build_model: Callable[..., Any], input_shape: tuple[int, ...], outputs: int) -> Any:
    parameters = inspect.signature(build_model).parameters.values()
    fixed = all(parameter.default is not parameter.empty for parameter in parameters)
    with blamed(SIGNATURES["build_model"]):
        return build_model() if fixed else build_model(input_shape, outputs)


@contextmanager
def blamed(action: str, kind: type[InputError] = ModelError) -> Iterator[None]:
    """Report whatever the code raises, with the last of its lines that ran. The message may quote rows."""
    try:
        yield
    except BgflError:
        raise
    except (Exception, SystemExit) as error:
        places = [(frame.filename, frame.lineno) for frame in traceback.extract_tb(error.__traceback__)]
        cause = f"{type(error).__name__}: {error}"
        if isinstance(error, SyntaxError):
            places, cause = [*places, (error.filename or "", error.lineno)], f"SyntaxError: {error.msg}"
        where = "the model file"
        for file, line in places:
            if file.startswith(PREFIX):
                name = file.partition("/")[2]
                where = f"{'the model file' if name == ENTRY else name}, line {line}"
        raise kind(f"{where}: {action} raised {cause:.600}") from error
