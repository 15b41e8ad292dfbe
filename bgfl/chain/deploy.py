"""Deploys the three contracts."""

import eth_abi.abi

from bgfl.chain.abi import CONTRACTS, artifact, function
from bgfl.chain.connection import Connection
from bgfl.chain.rpc import Rpc
from bgfl.chain.sender import Sender
from bgfl.chain.transactions import created_address
from bgfl.keys.identity import Identity
from bgfl.protocol.errors import BgflError
from bgfl.protocol.signatures import checksummed

_GAS_PER_BYTE = 240
_BASE_GAS = 200_000


def deploy(
    url: str, admin: Identity, certificate: str | None = None, *, founding: bool = False, earlier_tasks: int = 0
) -> Connection:
    """Each contract is built with the others' addresses, which follow from the administrator's nonce.

    `founding` says that they are the key's first transactions on this chain. Only those still missing are then sent.
    """
    rpc = Rpc(url, certificate)
    chain_id = rpc.number("eth_chainId")
    first_block = 0 if founding else rpc.number("eth_blockNumber")
    sent = rpc.number("eth_getTransactionCount", admin.address, "latest")
    nonce = 0 if founding else sent
    addresses = [created_address(admin.address, nonce + at) for at in range(len(CONTRACTS))]
    sender = Sender(rpc, chain_id, admin)
    for contract, address in list(zip(CONTRACTS, addresses, strict=True))[sent - nonce :]:
        others = eth_abi.abi.encode(["address", "address"], [other for other in addresses if other != address])
        count = eth_abi.abi.encode(["uint32"], [earlier_tasks]) if contract == "TaskRelease" else b""
        code = bytes.fromhex(artifact(contract)["bytecode"][2:]) + others + count
        receipt = sender.send(None, code, _BASE_GAS + _GAS_PER_BYTE * len(code))
        if not int(receipt["status"], 16):
            raise BgflError(f"the chain could not create {contract}; it must support the Shanghai EVM")
        if checksummed(receipt["contractAddress"]) != address:
            raise BgflError("the administrator's key sent another transaction during deployment; deploy again")
    consortium, release, aggregation = addresses
    asked = {"to": consortium, "data": "0x" + function("Consortium", "FORMAT").encode().hex()}
    return Connection(
        format=rpc.number("eth_call", asked, "latest"),  # an earlier release may have founded it
        rpc=url,
        chain_id=chain_id,
        consortium=consortium,
        release=release,
        aggregation=aggregation,
        first_block=first_block,
        certificate=certificate,
    )
