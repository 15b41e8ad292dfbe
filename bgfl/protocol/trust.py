"""Whose code an operator is willing to run."""

from collections.abc import Iterable

from pydantic import Field

from bgfl.protocol.base import Record
from bgfl.protocol.errors import InputError
from bgfl.protocol.task import Specification


class UnapprovedCodeError(InputError):
    pass


class CodeTrust(Record):
    code: tuple[str, ...] = Field((), description="SHA-256 digests of model files that may be run.")
    publishers: tuple[str, ...] = Field((), description="Addresses whose model files may all be run.")

    def check(self, specification: Specification, publisher: str) -> None:
        if digest := specification.code_digest:
            self.check_digest(digest, publisher)

    def check_digest(self, digest: str, publisher: str) -> None:
        if not is_listed(digest, self.code) and not is_listed(publisher, self.publishers):
            raise UnapprovedCodeError(f"the task brings code that has not been approved; its SHA-256 is {digest}")


def is_listed(hexadecimal: str, listed: Iterable[str]) -> bool:
    return hexadecimal.lower() in map(str.lower, listed)
