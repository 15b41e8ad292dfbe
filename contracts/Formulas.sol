// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.30;

import {ONE, CreditRule, Verdict} from "./Types.sol";

/// The protocol's arithmetic. `bgfl/protocol/formulas.py` mirrors it, and both are held to `test/formulas.json`.
library Formulas {
    uint256 internal constant MAX_PACE = 2 * ONE;
    uint24 internal constant FIRST_CREDIT = 500_000;
    uint256 internal constant CREDIT_RISE = 200_000;
    uint256 internal constant CREDIT_FALL = 300_000;
    uint256 internal constant MIN_CREDIT = 10_000;
    uint256 internal constant MAX_MARK = 250;

    /// α = share × pace × freshness, at most 1.
    /// `own` and `total` count the versions made by this group and by all live groups, this one included.
    function mixingWeight(
        uint256 weight,
        uint256 liveWeight,
        uint256 liveGroups,
        uint256 staleness,
        uint256 own,
        uint256 total
    ) internal pure returns (uint24) {
        if (weight == 0) return 0;
        uint256 share = ONE * weight / liveWeight;
        uint256 fairCount = (total + liveGroups - 1) / liveGroups;
        uint256 pace = min(MAX_PACE, ONE * fairCount / own);
        uint256 excess = staleness < liveGroups ? 0 : staleness - (liveGroups - 1);
        return uint24(min(ONE, share * pace * (2 * liveGroups + excess) / (2 * ONE * (liveGroups + excess))));
    }

    function memberWeight(CreditRule rule, uint256 rows, uint256 credit) internal pure returns (uint96) {
        if (rule == CreditRule.Verdicts) return uint96(rows * (credit * credit / ONE));
        return uint96(rule == CreditRule.Sigmoid ? credit : rows * ONE);
    }

    function nextCredit(CreditRule rule, uint256 credit, Verdict verdict, uint256 mark) internal pure returns (uint24) {
        if (verdict == Verdict.Absent || rule == CreditRule.None) return uint24(credit);
        if (rule == CreditRule.Sigmoid) return sigmoid(credit + ONE * mark / MAX_MARK);
        if (verdict == Verdict.Helpful) return uint24(credit + (ONE - credit) * CREDIT_RISE / ONE);
        return verdict == Verdict.Harmful ? floored(credit - credit * CREDIT_FALL / ONE) : uint24(credit);
    }

    function penalised(uint256 credit) internal pure returns (uint24) {
        return floored(credit / 4);
    }

    /// Whether two honest machines could have measured these scores: within 0.5%, or 0.005 of a score below one.
    function areClose(int256 score, int256 other) internal pure returns (bool) {
        uint256 size = magnitude(score);
        return 200 * magnitude(score - other) <= (size > ONE ? size : ONE);
    }

    function min(uint256 a, uint256 b) internal pure returns (uint256) {
        return a < b ? a : b;
    }

    /// Eq. 6 on [0, 2], as ½ + ½·tanh(x/2) with a Padé approximant.
    function sigmoid(uint256 x) private pure returns (uint24) {
        uint256 square = x * x / ONE;
        return uint24(ONE / 2 + x * (60 * ONE + square) / (240 * ONE + 24 * square));
    }

    /// Credit never reaches zero, so a node can always earn it back.
    function floored(uint256 credit) private pure returns (uint24) {
        return uint24(credit < MIN_CREDIT ? MIN_CREDIT : credit);
    }

    function magnitude(int256 x) private pure returns (uint256) {
        return uint256(x < 0 ? -x : x);
    }
}
