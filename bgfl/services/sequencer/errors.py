"""JSON-RPC errors."""

from bgfl.protocol.errors import BgflError

PARSE_ERROR = -32700
INVALID_REQUEST = -32600
METHOD_NOT_FOUND = -32601
INVALID_PARAMS = -32602
RESOURCE_UNAVAILABLE = -32002  # this and the next two are EIP-1474's
TRANSACTION_REJECTED = -32003
LIMIT_EXCEEDED = -32005


class RefusalError(BgflError):
    """A refusal, which goes back to the caller as it is."""

    def __init__(self, code: int, message: str) -> None:
        super().__init__(message)
        self.code = code
