"""What a check can find."""

from bgfl.protocol.errors import BgflError


class FaultError(BgflError):
    """A leader did something wrong, and anyone who checks will find the same."""
