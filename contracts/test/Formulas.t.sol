// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.30;

import {Formulas} from "../Formulas.sol";
import {ONE, CreditRule, Verdict} from "../Types.sol";

contract FormulasTest {
    function nextCredit(CreditRule rule, uint24 credit, Verdict verdict, uint256 mark) private pure returns (uint24) {
        return Formulas.nextCredit(rule, credit, Formulas.gradeOf(rule, verdict, mark));
    }

    function anyCredit(uint256 seed) private pure returns (uint24) {
        return uint24(Formulas.MIN_CREDIT + seed % (ONE - Formulas.MIN_CREDIT));
    }

    function testFuzz_groupsInStepGetExactlyTheirShare(uint64 weight, uint64 others, uint16 groups, uint16 own)
        public
        pure
    {
        (uint256 count, uint256 round) = (uint256(groups) + 1, uint256(own) + 1);
        uint256 total = uint256(weight) + others + 1;
        for (uint256 place = 1; place <= count; place += count / 3 + 1) {
            uint256 alpha = Formulas.mixingWeight(weight, total, count, count - 1, round, (round - 1) * count + place);
            require(alpha == ONE * weight / total);
        }
    }

    function testFuzz_alphaIsAtMostOneAndFallsWithStalenessAndHaste(
        uint96 weight,
        uint96 others,
        uint16 groups,
        uint32 staleness,
        uint32 own,
        uint32 theirs
    ) public pure {
        uint256 total = uint256(weight) + others;
        (uint256 count, uint256 made) = (uint256(groups) + 1, uint256(own) + 1);
        uint256 alpha = Formulas.mixingWeight(weight, total, count, staleness, made, made + theirs + 1);
        require(alpha <= ONE && (weight > 0 || alpha == 0));
        require(Formulas.mixingWeight(weight, total, count, uint256(staleness) + 1, made, made + theirs + 1) <= alpha);
        require(Formulas.mixingWeight(weight, total, count, staleness, made + 1, made + theirs + 1) <= alpha);
    }

    function testFuzz_creditFollowsTheVerdictAndStaysInRange(uint256 seed, uint8 mark) public pure {
        uint24 credit = anyCredit(seed);
        uint256 risen = nextCredit(CreditRule.Verdicts, credit, Verdict.Helpful, mark);
        uint256 fallen = nextCredit(CreditRule.Verdicts, credit, Verdict.Harmful, mark);
        require(risen >= credit && risen < ONE);
        require(fallen >= Formulas.MIN_CREDIT && (fallen < credit || credit == Formulas.MIN_CREDIT));
        require(Formulas.penalised(credit) >= Formulas.MIN_CREDIT && Formulas.penalised(credit) <= fallen);
        require(nextCredit(CreditRule.Verdicts, credit, Verdict.Neutral, mark) == credit);
        require(nextCredit(CreditRule.None, credit, Verdict.Harmful, mark) == credit);
    }

    function testFuzz_theSigmoidRisesWithTheMark(uint256 seed, uint8 mark) public pure {
        uint256 lower = nextCredit(CreditRule.Sigmoid, anyCredit(seed), Verdict.Neutral, mark % 250);
        uint256 higher = nextCredit(CreditRule.Sigmoid, anyCredit(seed), Verdict.Neutral, mark % 250 + 1);
        require(ONE / 2 < lower && lower < higher && higher < 881_000);
    }

    function test_theSigmoidIsWithinTwoTenThousandths() public pure {
        uint24[3] memory exact = [uint24(622_459), 731_059, 817_574]; // at 0.5, 1 and 1.5
        for (uint256 i; i < 3; ++i) {
            uint256 found = nextCredit(CreditRule.Sigmoid, 500_000, Verdict.Neutral, 125 * i);
            require(found + 200 > exact[i] && found < exact[i] + 200);
        }
    }

    function testFuzz_weightIsNeverZeroAndAFullGroupsFitsItsField(uint32 rows, uint256 seed, uint8 rule) public pure {
        uint256 weight = Formulas.memberWeight(CreditRule(rule % 3), rows == 0 ? 1 : rows, anyCredit(seed));
        require(weight > 0 && weight * type(uint16).max <= type(uint72).max);
    }
}
