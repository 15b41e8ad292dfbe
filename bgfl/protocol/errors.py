"""Expected failures. A message says what was wrong, where, and what to do about it."""


class BgflError(Exception):
    """The root of every failure that is reported to the user without a traceback."""

    exit_code = 1


class InputError(BgflError):
    """A setting, option or file that the user gave cannot be used."""

    exit_code = 2


class DataError(InputError):
    """A data file cannot be read, or does not fit the task."""


class UnavailableError(BgflError):
    """The chain, IPFS, a peer or a required program cannot be reached; trying again may help."""

    exit_code = 3


class ProtocolError(BgflError):
    """Bytes from another participant break the protocol, in a way that anyone can reproduce."""

    exit_code = 4


class TaskFailedError(BgflError):
    """A task ended without a model."""
