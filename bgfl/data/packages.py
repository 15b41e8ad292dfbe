"""Whether this machine has the packages that a task's code needs. Nothing is ever installed for a task."""

from collections.abc import Iterable
from importlib import metadata

from packaging.requirements import InvalidRequirement, Requirement

from bgfl.data.model_file import ModelError, run_model_file
from bgfl.protocol.errors import InputError


class MissingPackageError(InputError):
    """The message holds only names from the task, so others may see it."""


def check_packages(requirements: Iterable[str], code: bytes | None = None, subject: str = "it") -> None:
    """Given approved `code`, it also finds what that imports without saying so."""
    if lacking := [text for text in requirements if not _is_met(text)]:
        raise MissingPackageError(f"{subject} lacks {', '.join(lacking)}, which the task's code needs")
    try:
        run_model_file(code)
    except ModelError as error:
        if isinstance(cause := error.__cause__, ModuleNotFoundError) and cause.name:
            raise MissingPackageError(
                f"{subject} lacks the module {cause.name}, which the task's code imports"
            ) from error
        raise


def _is_met(text: str) -> bool:
    try:
        requirement = Requirement(text)
        if requirement.marker and not requirement.marker.evaluate():
            return True
        return requirement.specifier.contains(metadata.version(requirement.name), prereleases=True)
    except InvalidRequirement:
        raise InputError(f"model.packages: '{text}' is not a requirement such as 'scikit-learn>=1.5'") from None
    except metadata.PackageNotFoundError:
        return False
