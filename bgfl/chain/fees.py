"""What a transaction offers for its gas."""

from typing import Any, NamedTuple, Self

from bgfl.chain.rpc import Rpc

_COIN = 10**18
_MOST_TIMES_THE_QUOTE = 4


class Fees(NamedTuple):
    """In wei for each unit of gas. `tip` is None without EIP-1559's base fee, and then all of `most` is paid."""

    most: int
    tip: int | None

    @classmethod
    def quoted(cls, rpc: Rpc, head: dict[str, Any], gas: int) -> Self:
        """It pays what the chain suggests and no more, because the next suggestion is made from what was paid."""
        price, base = rpc.number("eth_gasPrice"), int(head.get("baseFeePerGas") or "0x0", 16)
        if not base:
            return cls(price, None)
        tip = max(0, price - base)
        return cls(max(base + tip, min(2 * base + tip, _COIN // gas)), tip)  # clients refuse a fee above one coin

    def outbidding(self, earlier: Fees) -> Fees | None:
        """Enough for a pool to drop `earlier` in its favour, unless that is out of all proportion to this quote."""
        most = max(self.most, _raised(earlier.most))
        if most > _MOST_TIMES_THE_QUOTE * self.most:
            return None
        tip = earlier.most if earlier.tip is None else earlier.tip
        return Fees(most, None if self.tip is None else max(self.tip, _raised(tip)))

    @property
    def fields(self) -> dict[str, int]:
        if self.tip is None:
            return {"gasPrice": self.most}
        return {"maxFeePerGas": self.most, "maxPriorityFeePerGas": self.tip}


def _raised(price: int) -> int:
    return price + price // 4 + 1  # pools ask for a tenth more
