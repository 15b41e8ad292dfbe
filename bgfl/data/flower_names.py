"""What `import flwr` gives a task's code where Flower is not installed: enough to define a NumPyClient."""

from types import ModuleType
from typing import Any, Self

_MODULES = ("app", "client", "clientapp", "common", "logger", "typing")
_ONLY_NAMED = (
    *("Client", "ClientApp", "Config", "Context", "Metrics", "NDArray", "NDArrays", "Scalar", "UserConfig"),
    *("log", "start_client", "start_numpy_client"),
)


class NumPyClient:
    def to_client(self) -> Self:
        return self


class _Inert:
    """Stands for a name that a client's file uses in annotations, or to start itself under Flower."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        pass


class _Flower(ModuleType):
    def __getattr__(self, name: str) -> Any:
        if name in _MODULES:
            return self
        if name == "NumPyClient":
            return NumPyClient
        if name in _ONLY_NAMED:
            return _Inert
        if name.startswith("__"):
            raise AttributeError(name)
        raise ModuleNotFoundError(f"Flower's {name} needs the package flwr", name="flwr")


def flower_stand_in() -> ModuleType:
    return _Flower("flwr")
