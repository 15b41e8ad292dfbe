"""Playing a journal into Anvil, which checks every signature and runs every transaction."""

from collections.abc import Iterable

from bgfl.services.sequencer.anvil import Anvil
from bgfl.services.sequencer.errors import TRANSACTION_REJECTED, RefusalError
from bgfl.services.sequencer.journal import Record


def play(anvil: Anvil, records: Iterable[Record]) -> Record:
    """Plays what follows the block that Anvil is at, and returns the last block's record. The genesis comes first."""
    start, remaining = int(anvil.call("eth_blockNumber"), 16), iter(records)
    last_block: Record = {"number": 0, "time": next(remaining)["time"]}
    for record in remaining:
        if last_block["number"] >= start:
            for raw in record.get("sent", []):
                anvil.call("eth_sendRawTransaction", raw)
            if "number" in record:
                anvil.call("evm_mine", record["time"])
        if "number" in record:
            last_block = record
    latest = anvil.call("eth_getBlockByNumber", "latest", False)  # its hash covers all the blocks before it
    if (int(latest["number"], 16), latest["hash"]) != (last_block["number"], last_block.get("hash", latest["hash"])):
        raise RefusalError(TRANSACTION_REJECTED, f"block {last_block['number']} has another hash")
    return last_block
