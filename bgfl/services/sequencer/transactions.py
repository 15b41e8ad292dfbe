"""Which raw transactions the chain considers at all."""

from typing import NamedTuple

from bgfl.chain.transactions import recover
from bgfl.protocol.errors import ProtocolError
from bgfl.services.sequencer.errors import INVALID_PARAMS, LIMIT_EXCEEDED, TRANSACTION_REJECTED, RefusalError

TRANSACTION_LIMIT = 256 * 1024


class Transaction(NamedTuple):
    raw: str
    hash: str
    sender: str
    nonce: int


def parse(text: object, chain_id: int) -> Transaction:
    try:
        raw = bytes.fromhex(text.removeprefix("0x") if isinstance(text, str) else "")
        if len(raw) > TRANSACTION_LIMIT:
            raise RefusalError(LIMIT_EXCEEDED, f"a transaction may have at most {TRANSACTION_LIMIT:,} bytes")
        signed = recover(raw)
    except (ValueError, ProtocolError) as error:
        raise RefusalError(INVALID_PARAMS, "this is not a signed legacy, EIP-2930 or EIP-1559 transaction") from error
    if signed.chain_id != chain_id:
        raise RefusalError(TRANSACTION_REJECTED, f"the transaction is not signed for chain {chain_id} (EIP-155)")
    return Transaction("0x" + raw.hex(), signed.hash, signed.sender.lower(), signed.nonce)
