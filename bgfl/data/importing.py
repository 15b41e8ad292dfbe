"""Running a task's files as modules that import one another, apart from those of any other task."""

import builtins
import sys
from collections.abc import Mapping, Sequence
from functools import partial
from importlib.machinery import ModuleSpec
from importlib.util import find_spec, resolve_name
from types import ModuleType
from typing import Any
from uuid import uuid4

from bgfl.data.flower_names import flower_stand_in

PREFIX = "bgfl_model_"
"""Begins the name of each such module, and of its file in a traceback."""


class Importer:
    def __init__(self, files: dict[str, str]) -> None:
        self._root, self._files = f"{PREFIX}{uuid4().hex[:12]}", files
        self._paths = {path[:-3].removesuffix("__init__").strip("/").replace("/", "."): path for path in files}
        self._modules: dict[str, ModuleType] = {}
        # Standard output carries results.
        self._builtins = vars(builtins) | {"__import__": self._import, "print": partial(print, file=sys.stderr)}

    def load(self, name: str) -> ModuleType:
        """`name` is dotted, and empty for the folder itself."""
        parent, _, last = name.rpartition(".")
        package = self.load(parent) if name else None
        if name in self._modules:
            return self._modules[name]
        module = self._modules[name] = ModuleType(f"{self._root}.{name}".rstrip("."))
        sys.modules[module.__name__] = module  # pickle and dataclasses look a class's module up
        if path := self._paths.get(name):
            module.__spec__ = ModuleSpec(module.__name__, self)  # type: ignore[arg-type]
            module.__package__ = ".".join([self._root, *path.split("/")[:-1]])
            vars(module).update(__builtins__=self._builtins, __file__=f"{self._root}/{path}", __loader__=self)
            exec(compile(self._files[path], f"{self._root}/{path}", "exec", dont_inherit=True), vars(module))
        if package:
            setattr(package, last, module)
        return module

    def get_source(self, module: str) -> str:
        """Tracebacks ask a module's loader for its lines."""
        return self._files[self._paths[self._within(module)]]

    def forget(self) -> None:
        for module in self._modules.values():
            sys.modules.pop(module.__name__, None)

    def _import(
        self,
        name: str,
        globals: Mapping[str, Any] | None = None,
        locals: Mapping[str, Any] | None = None,
        fromlist: Sequence[str] | None = (),
        level: int = 0,
    ) -> ModuleType:
        top = name.partition(".")[0]
        if level:
            name = self._within(resolve_name("." * level + name, (globals or {}).get("__package__")))
        elif not self._has(top):
            is_absent_flower = top == "flwr" and find_spec(top) is None
            return flower_stand_in() if is_absent_flower else builtins.__import__(name, globals, locals, fromlist)
        if name and not self._has(name):
            raise ModuleNotFoundError(f"No module named '{name}' among the task's files")
        module = self.load(name)
        for item in fromlist or ():
            if not hasattr(module, item) and self._has(inner := f"{name}.{item}".lstrip(".")):
                setattr(module, item, self.load(inner))
        return module if fromlist else self.load(top)

    def _has(self, name: str) -> bool:
        return any(f"{known}.".startswith(f"{name}.") for known in self._paths)

    def _within(self, module: str) -> str:
        return module.removeprefix(self._root).lstrip(".")
