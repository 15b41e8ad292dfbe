"""Which JSON-RPC requests reach the chain, and how each is answered."""

import asyncio
import json
from http import HTTPStatus
from typing import Any

from bgfl.net.server import Answer, Request, body_of
from bgfl.protocol.errors import BgflError
from bgfl.services.sequencer import errors, transactions
from bgfl.services.sequencer.anvil import BLOCK_GAS_LIMIT
from bgfl.services.sequencer.errors import RefusalError
from bgfl.services.sequencer.sequencer import Sequencer
from bgfl.services.sequencer.wait_for_logs import wait_for_logs

REQUEST_LIMIT = 2 << 20
BATCH_LIMIT = 1000
BATCH_ANSWER_LIMIT = 32 << 20

# Exact names, because Anvil can also rewrite the chain through some that start with eth_.
_SENDS = frozenset({"eth_sendRawTransaction", "eth_sendRawTransactionSync"})
_EXECUTIONS = frozenset({"eth_call", "eth_estimateGas"})
_FIXED_WITHIN_A_BLOCK = frozenset({"eth_blockNumber", "eth_call", "eth_chainId", "eth_getBlockByNumber", "eth_getLogs"})
METHODS = (_SENDS | _EXECUTIONS | _FIXED_WITHIN_A_BLOCK) | {
    "bgfl_getJournal",
    "bgfl_waitForLogs",
    "eth_feeHistory",
    "eth_gasPrice",
    "eth_getBalance",
    "eth_getBlockByHash",
    "eth_getBlockReceipts",
    "eth_getCode",
    "eth_getStorageAt",
    "eth_getTransactionByHash",
    "eth_getTransactionCount",
    "eth_getTransactionReceipt",
    "eth_maxPriorityFeePerGas",
    "eth_syncing",
    "net_version",
    "web3_clientVersion",
}
_encode = json.JSONEncoder(separators=(",", ":"), allow_nan=False).encode


async def handle(sequencer: Sequencer, request: Request) -> Answer:
    body = b"".join([part async for part in body_of(request, REQUEST_LIMIT)])
    answer = await asyncio.to_thread(_answer, sequencer, body)
    return Answer(HTTPStatus.OK, answer, {"content-type": "application/json"})


def _answer(sequencer: Sequencer, body: bytes) -> bytes:
    """The response to one request or a batch."""
    try:
        request = json.loads(body)
    except ValueError, RecursionError:
        return _response(None, _error(errors.PARSE_ERROR, "the request is not JSON"))
    if not isinstance(request, list):
        return _answer_one(sequencer, request)
    if not 0 < len(request) <= BATCH_LIMIT:
        return _response(None, _error(errors.INVALID_REQUEST, f"a batch holds 1 to {BATCH_LIMIT:,} requests"))
    responses, size = [], 0
    for item in request:
        responses.append(_answer_one(sequencer, item, has_room=size < BATCH_ANSWER_LIMIT))
        size += len(responses[-1])
    return b"[" + b",".join(responses) + b"]"


def _answer_one(sequencer: Sequencer, request: Any, *, has_room: bool = True) -> bytes:
    match request:
        case {"id": int() | str() | None as request_id, "method": str(method)}:
            pass
        case _:
            return _response(None, _error(errors.INVALID_REQUEST, "a request needs an id and a method"))
    try:
        if not has_room:
            raise RefusalError(errors.LIMIT_EXCEEDED, f"a batch's answers stop at {BATCH_ANSWER_LIMIT:,} bytes")
        outcome = _dispatch(sequencer, method, request.get("params") or [])
    except RefusalError as error:
        outcome = _error(error.code, str(error))
    except BgflError as error:
        outcome = _error(errors.RESOURCE_UNAVAILABLE, str(error))
    return _response(request_id, outcome)


def _dispatch(sequencer: Sequencer, method: str, params: Any) -> bytes:
    if method not in METHODS:
        raise RefusalError(errors.METHOD_NOT_FOUND, f"this chain does not offer {method[:60]}")
    if not isinstance(params, list):
        raise RefusalError(errors.INVALID_PARAMS, "params must be a list")
    if method in _SENDS:
        transaction = transactions.parse(params[0] if params else None, sequencer.chain_id)
        sequencer.send(transaction)
        if method == "eth_sendRawTransactionSync":
            return sequencer.wait_for_receipt(transaction)
        return f'"result":"{transaction.hash}"}}'.encode()
    try:
        if method == "bgfl_waitForLogs":
            return wait_for_logs(sequencer, params)
        if method == "bgfl_getJournal":
            return _journal(sequencer, params)
        if method == "eth_getLogs" and _starts_after(params, sequencer.head):
            return b'"result":[]}'
        text = _encode(_with_bounded_gas(params) if method in _EXECUTIONS else params)
    except (ValueError, TypeError, RecursionError) as error:
        raise RefusalError(errors.INVALID_PARAMS, f"invalid params for {method}") from error
    return sequencer.read(method, text, cache=method in _FIXED_WITHIN_A_BLOCK and "pending" not in text.lower())


def _journal(sequencer: Sequencer, params: list[Any]) -> bytes:
    match params:
        case [int(offset)] if offset >= 0:
            return _encode({"result": sequencer.journal_from(offset).decode()})[1:].encode()
    raise ValueError("not a place in the journal")


def _starts_after(params: list[Any], head: int) -> bool:
    match params:
        case [{"fromBlock": str(start)}] if start.startswith("0x"):
            return int(start, 16) > head
    return False


def _with_bounded_gas(params: list[Any]) -> list[Any]:
    """Anvil would run a call for as long as its gas, or an override of the block, allows."""
    match params:
        case [dict(call), *block] if len(block) <= 1:
            gas = min(int(call.get("gas") or hex(BLOCK_GAS_LIMIT), 16), BLOCK_GAS_LIMIT)
            return [call | {"gas": hex(gas)}, *block]
    raise RefusalError(errors.INVALID_PARAMS, "a call takes a transaction and a block, and no overrides")


def _error(code: int, message: str) -> bytes:
    return _encode({"error": {"code": code, "message": message}})[1:].encode()


def _response(request_id: int | str | None, outcome: bytes) -> bytes:
    return b'{"jsonrpc":"2.0","id":%s,%s' % (_encode(request_id).encode(), outcome)
