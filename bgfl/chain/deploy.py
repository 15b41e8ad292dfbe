"""Deploys the three contracts."""

import eth_abi.abi
import rlp
from eth_hash.auto import keccak

from bgfl.chain.abi import CONTRACTS, artifact
from bgfl.chain.connection import Connection
from bgfl.chain.rpc import Rpc
from bgfl.chain.sender import Sender
from bgfl.keys.identity import Identity
from bgfl.protocol.errors import BgflError
from bgfl.protocol.signatures import checksummed

_GAS_PER_BYTE = 240
_BASE_GAS = 200_000


def deploy(url: str, admin: Identity, certificate: str | None = None, *, founding: bool = False) -> Connection:
    """Each contract is built with the others' addresses, which follow from the administrator's nonce.

    `founding` says that they are the key's first transactions on this chain. Only those still missing are then sent.
    """
    rpc = Rpc(url, certificate)
    chain_id = int(rpc.call("eth_chainId"), 16)
    first_block = 0 if founding else int(rpc.call("eth_blockNumber"), 16)
    sent = int(rpc.call("eth_getTransactionCount", admin.address, "pending"), 16)
    nonce = 0 if founding else sent
    creator = bytes.fromhex(admin.address[2:])
    addresses = [checksummed(keccak(rlp.encode([creator, nonce + at]))[-20:]) for at in range(len(CONTRACTS))]
    sender = Sender(rpc, chain_id, admin)
    for contract, address in list(zip(CONTRACTS, addresses, strict=True))[sent - nonce :]:
        others = eth_abi.abi.encode(["address", "address"], [other for other in addresses if other != address])
        code = bytes.fromhex(artifact(contract)["bytecode"][2:]) + others
        receipt = sender.send(None, code, _BASE_GAS + _GAS_PER_BYTE * len(code))
        if not int(receipt["status"], 16):
            raise BgflError(f"the chain could not create {contract}; it must support the Shanghai EVM")
        if checksummed(receipt["contractAddress"]) != address:
            raise BgflError("the administrator's key sent another transaction during deployment; deploy again")
    consortium, release, aggregation = addresses
    return Connection(
        rpc=url,
        chain_id=chain_id,
        consortium=consortium,
        release=release,
        aggregation=aggregation,
        first_block=first_block,
        certificate=certificate,
    )
