// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.30;

import {ONE} from "./Types.sol";

/// All that a verdict or an election touches of a seat, in 24 bits, so that ten seats share a storage slot.
/// From the lowest bit: credit (20), lapses (2), away, and barred from leading.
type Standing is uint24;

using Standings for Standing global;

library Standings {
    uint24 private constant CREDIT = 0x0fffff;
    uint24 private constant LAPSE = 0x100000;
    uint24 private constant UNRELIABLE = 2 * LAPSE;
    uint24 private constant AWAY = 0x400000;
    uint24 private constant BARRED = 0x800000;

    function initial(uint24 credit_, bool mayLead_) internal pure returns (Standing) {
        return Standing.wrap(mayLead_ ? credit_ : credit_ | BARRED);
    }

    function credit(Standing self) internal pure returns (uint24) {
        return Standing.unwrap(self) & CREDIT;
    }

    function lapses(Standing self) internal pure returns (uint8) {
        return uint8(Standing.unwrap(self) / LAPSE % 4);
    }

    function away(Standing self) internal pure returns (bool) {
        return Standing.unwrap(self) & AWAY != 0;
    }

    function mayLead(Standing self) internal pure returns (bool) {
        return Standing.unwrap(self) & BARRED == 0;
    }

    /// The highest rank leads, and zero never does. After two lapses a node leads only if nobody else can.
    function rank(Standing self) internal pure returns (uint256) {
        if (Standing.unwrap(self) & (AWAY | BARRED) != 0) return 0;
        return Standing.unwrap(self) & UNRELIABLE == 0 ? ONE + credit(self) : credit(self);
    }

    function withCredit(Standing self, uint24 credit_) internal pure returns (Standing) {
        return Standing.wrap(Standing.unwrap(self) & ~CREDIT | credit_);
    }

    function withAway(Standing self, bool away_) internal pure returns (Standing) {
        return Standing.wrap(away_ ? Standing.unwrap(self) | AWAY : Standing.unwrap(self) & ~AWAY);
    }

    function lapsed(Standing self) internal pure returns (Standing) {
        uint24 bits = Standing.unwrap(self) | AWAY;
        return Standing.wrap(bits & UNRELIABLE == 0 ? bits + LAPSE : bits);
    }

    function barred(Standing self) internal pure returns (Standing) {
        return Standing.wrap(Standing.unwrap(self) | BARRED);
    }
}
