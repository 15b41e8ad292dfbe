// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.30;

import {ONE, CreditRule, Verdict} from "./Types.sol";

/// The protocol's arithmetic. `bgfl/protocol/formulas.py` mirrors it for leaders and auditors.
/// Credit is below ONE, and weights and counts have at most 80 bits, so the unchecked arithmetic is far from overflow.
library Formulas {
    uint256 internal constant MAX_PACE = 2 * ONE;
    uint256 internal constant CREDIT_RISE = 200_000;
    uint256 internal constant CREDIT_FALL = 300_000;
    uint256 internal constant MIN_CREDIT = 10_000;
    uint256 internal constant MAX_MARK = 250;
    uint256 internal constant ABSENT = 0;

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
        unchecked {
            uint256 share = ONE * weight / liveWeight;
            uint256 fairCount = (total + liveGroups - 1) / liveGroups;
            uint256 pace = min(MAX_PACE, ONE * fairCount / own);
            uint256 excess = staleness < liveGroups ? 0 : staleness - (liveGroups - 1);
            return uint24(min(ONE, share * pace * (2 * liveGroups + excess) / (2 * ONE * (liveGroups + excess))));
        }
    }

    function memberWeight(CreditRule rule, uint32 rows, uint24 credit) internal pure returns (uint256) {
        unchecked {
            if (rule == CreditRule.Verdicts) return rows * (uint256(credit) * credit / ONE);
            return rule == CreditRule.Sigmoid ? credit : rows * ONE;
        }
    }

    /// All that the rule needs of a judgement, in one byte: the verdict, or for the sigmoid one more than the mark.
    function gradeOf(CreditRule rule, Verdict verdict, uint256 mark) internal pure returns (uint256) {
        unchecked {
            return rule == CreditRule.Sigmoid && verdict != Verdict.Absent ? mark + 1 : uint256(verdict);
        }
    }

    function nextCredit(CreditRule rule, uint256 credit, uint256 grade) internal pure returns (uint24) {
        unchecked {
            if (rule == CreditRule.Verdicts) {
                if (grade == uint256(Verdict.Helpful)) return uint24(credit + (ONE - credit) * CREDIT_RISE / ONE);
                if (grade == uint256(Verdict.Harmful)) return floored(credit - credit * CREDIT_FALL / ONE);
            } else if (rule == CreditRule.Sigmoid && grade != ABSENT) {
                return sigmoid(credit + ONE * (grade - 1) / MAX_MARK);
            }
            return uint24(credit);
        }
    }

    function penalised(uint256 credit) internal pure returns (uint24) {
        return floored(credit / 4);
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

    function min(uint256 a, uint256 b) internal pure returns (uint256) {
        return a < b ? a : b;
    }
}
