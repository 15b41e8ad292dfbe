"""Ethereum JSON-RPC through web3's provider, with refusals told apart from faults that pass."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
from http import HTTPStatus
from http.client import IncompleteRead
from typing import TYPE_CHECKING, Any, cast

import requests
import tenacity

from bgfl.net.routes import CONNECT_SECONDS, Route, reason, root_cause
from bgfl.protocol.errors import BgflError, InputError, UnavailableError

if TYPE_CHECKING:
    from web3 import HTTPProvider
    from web3.types import RPCEndpoint

TOKEN_VARIABLE = "BGFL_RPC_TOKEN"
_TIMEOUT = 30
_ATTEMPTS = 7
_RESOURCE_UNAVAILABLE = -32002  # EIP-1474
_BUSY_CODES = (-32603, -32005, HTTPStatus.TOO_MANY_REQUESTS)  # an internal error, and a limit
_BUSY_STATUSES = (HTTPStatus.FORBIDDEN, HTTPStatus.TOO_MANY_REQUESTS)  # firewalls limit rates with either
_BUSY_WORDS = re.compile(
    "rate.?limit|too many requests|timeout|timed out|try again"
    "|header not found|BlockOutOfRange",  # geth's and Anvil's, when a block arrives during the request
    re.IGNORECASE,
)


class RpcError(BgflError):
    """The chain refused the request. `data` is a revert's return value, where there is one."""

    def __init__(self, error: dict[str, Any]) -> None:
        super().__init__(f"the chain refused the request: {error.get('message')!s:.300}")
        data = error.get("data")
        data = data.get("result") or data.get("data") if isinstance(data, dict) else data  # Ganache nests it
        found = re.search("0x[0-9a-f]{8,}", str(data))  # Nethermind puts a word before it
        self.code, self.data = error.get("code"), found[0] if found else None


class NotServedError(UnavailableError):
    """The endpoint answered, but with neither a result nor a refusal of the chain's."""


class BusyError(NotServedError):
    """The same request may well succeed in a moment."""


_patiently = tenacity.retry(
    retry=tenacity.retry_if_exception_type(BusyError),
    wait=tenacity.wait_exponential_jitter(multiplier=0.05, jitter=0.05),
    stop=tenacity.stop_after_attempt(_ATTEMPTS) | tenacity.stop_after_delay(_TIMEOUT),
    reraise=True,
)


class Rpc:
    """Safe to share between threads. Every failure is an RpcError or an UnavailableError."""

    def __init__(self, url: str, certificate: str | None = None) -> None:
        try:
            self._route = Route(url, certificate, TOKEN_VARIABLE)
        except (ValueError, OSError) as error:
            raise InputError(f"the chain's address or certificate cannot be used: {error}") from None
        self._where = f"the chain at {self._route.host}"  # the path may hold an API key

    def call_once(self, method: str, *params: Any) -> Any:
        return self._result(self._post(lambda: self._provider.make_request(cast("RPCEndpoint", method), params)))

    @_patiently
    def call(self, method: str, *params: Any) -> Any:
        """Asks a busy endpoint again, for a few seconds."""
        return self.call_once(method, *params)

    @_patiently
    def number(self, method: str, *params: Any) -> int:
        answer = self.call_once(method, *params)
        try:
            return int(answer, 16)
        except TypeError, ValueError:
            raise BusyError(f"{self._where} answered {method} with {answer!r:.100}") from None

    @_patiently
    def block(self, which: int | str, *, with_transactions: bool = False) -> dict[str, Any]:
        block = self.call_once(
            "eth_getBlockByNumber", hex(which) if isinstance(which, int) else which, with_transactions
        )
        if not isinstance(block, dict):
            raise BusyError(f"{self._where} does not have block {which}")
        return block

    def batch(self, method: str, params: Sequence[Sequence[Any]]) -> list[Any]:
        """What the endpoint leaves out of a batch is asked for alone."""
        with suppress(NotServedError, RpcError):
            calls = [(cast("RPCEndpoint", method), each) for each in params]
            replies = self._post(lambda: self._provider.make_batch_request(calls)) if calls else []
            if isinstance(replies, list) and len(replies) == len(params):
                return [
                    (isinstance(reply, dict) and reply.get("result")) or self.call(method, *each)
                    for reply, each in zip(replies, params, strict=True)
                ]
        return [self.call(method, *each) for each in params]

    @cached_property
    def _provider(self) -> HTTPProvider:
        from web3 import HTTPProvider  # it takes most of a second

        options = {"timeout": (CONNECT_SECONDS, _TIMEOUT), "headers": {"content-type": "application/json"}}
        return HTTPProvider(self._route.url, options, self._route.session(), exception_retry_configuration=None)

    def _post(self, request: Callable[[], object]) -> object:
        try:
            return request()
        except requests.HTTPError as error:
            assert error.response is not None
            return self._error_in(error.response)
        except OSError as error:
            was_cut = isinstance(root_cause(error), ConnectionResetError | BrokenPipeError | IncompleteRead)
            kind = BusyError if was_cut else UnavailableError
            raise kind(f"{self._where} cannot be reached: {reason(error)}") from None
        except ValueError, TypeError, AttributeError, RecursionError:
            raise BusyError(f"{self._where} gave an answer that is cut short, or is not JSON-RPC") from None

    def _error_in(self, response: requests.Response) -> object:
        status = response.status_code
        said = f"{self._where} answered HTTP {status}: {' '.join(response.text[:200].split())}"
        if status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
            said += f"; check the host name, and the URL's password or {TOKEN_VARIABLE}"
        if status in _BUSY_STATUSES or status >= HTTPStatus.INTERNAL_SERVER_ERROR:
            raise BusyError(said)
        with suppress(ValueError):
            if isinstance(reply := response.json(), dict) and isinstance(reply.get("error"), dict):
                return reply
        raise NotServedError(said)

    def _result(self, reply: object) -> Any:
        match reply:
            case {"error": dict(error)}:
                refusal, message = RpcError(error), f"{error.get('message')!s:.300}"
                if refusal.code == _RESOURCE_UNAVAILABLE and not _BUSY_WORDS.search(message):
                    raise UnavailableError(f"the chain is unavailable: {message}")
                if not refusal.data and (refusal.code in _BUSY_CODES or _BUSY_WORDS.search(message)):
                    raise BusyError(f"{self._where} could not answer: {message}")
                raise refusal
            case {"result": result}:
                return result
        raise BusyError(f"{self._where} gave an answer that is not JSON-RPC: {reply!s:.200}")
