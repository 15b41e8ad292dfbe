// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.30;

import {Formulas} from "../Formulas.sol";
import {ONE, CreditRule, Verdict} from "../Types.sol";
import {vm} from "./Vm.sol";

contract FormulasTest {
    function test_everySharedVector() public view {
        string memory json = vm.readFile("contracts/test/formulas.json");
        string[6] memory names = ["firstCredit", "mixingWeight", "memberWeight", "nextCredit", "penalised", "areClose"];
        for (uint256 formula; formula < names.length; ++formula) {
            uint256 row;
            for (; vm.keyExistsJson(json, keyOf(names[formula], row)); ++row) {
                int256[] memory cells = vm.parseJsonIntArray(json, keyOf(names[formula], row));
                vm.assertEq(evaluate(formula, cells), uint256(cells[cells.length - 1]), keyOf(names[formula], row));
            }
            require(row > 0, "a formula has no vectors");
        }
    }

    function keyOf(string memory name, uint256 row) private pure returns (string memory) {
        return string.concat(".", name, ".cases[", vm.toString(row), "]");
    }

    function evaluate(uint256 formula, int256[] memory cells) private pure returns (uint256) {
        uint256[7] memory n;
        for (uint256 i; i < cells.length; ++i) {
            n[i] = uint256(cells[i]);
        }
        if (formula == 0) return Formulas.FIRST_CREDIT;
        if (formula == 1) return Formulas.mixingWeight(n[0], n[1], n[2], n[3], n[4], n[5]);
        if (formula == 2) return Formulas.memberWeight(CreditRule(n[0]), n[1], n[2]);
        if (formula == 3) return Formulas.nextCredit(CreditRule(n[0]), n[1], Verdict(n[2]), n[3]);
        if (formula == 4) return Formulas.penalised(n[0]);
        return Formulas.areClose(cells[0], cells[1]) ? 1 : 0;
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
        uint256 risen = Formulas.nextCredit(CreditRule.Verdicts, credit, Verdict.Helpful, mark);
        uint256 fallen = Formulas.nextCredit(CreditRule.Verdicts, credit, Verdict.Harmful, mark);
        require(risen >= credit && risen < ONE);
        require(fallen >= Formulas.MIN_CREDIT && (fallen < credit || credit == Formulas.MIN_CREDIT));
        require(Formulas.penalised(credit) >= Formulas.MIN_CREDIT && Formulas.penalised(credit) <= fallen);
        require(Formulas.nextCredit(CreditRule.Verdicts, credit, Verdict.Neutral, mark) == credit);
        require(Formulas.nextCredit(CreditRule.Sigmoid, credit, Verdict.Absent, mark) == credit);
        require(Formulas.nextCredit(CreditRule.None, credit, Verdict.Harmful, mark) == credit);
    }

    function testFuzz_theSigmoidRisesWithTheMark(uint256 seed, uint8 mark) public pure {
        uint256 lower = Formulas.nextCredit(CreditRule.Sigmoid, anyCredit(seed), Verdict.Neutral, mark % 250);
        uint256 higher = Formulas.nextCredit(CreditRule.Sigmoid, anyCredit(seed), Verdict.Neutral, mark % 250 + 1);
        require(ONE / 2 < lower && lower < higher && higher < 881_000);
    }

    function test_theSigmoidIsWithinTwoTenThousandths() public pure {
        uint24[3] memory exact = [uint24(622_459), 731_059, 817_574]; // at 0.5, 1 and 1.5
        for (uint256 i; i < 3; ++i) {
            uint256 found = Formulas.nextCredit(CreditRule.Sigmoid, 500_000, Verdict.Neutral, 125 * i);
            require(found + 200 > exact[i] && found < exact[i] + 200);
        }
    }

    function testFuzz_weightIsNeverZeroAndAFullGroupsFitsItsField(uint32 rows, uint256 seed, uint8 rule) public pure {
        uint256 weight = Formulas.memberWeight(CreditRule(rule % 3), rows == 0 ? 1 : rows, anyCredit(seed));
        require(weight > 0 && weight * type(uint16).max <= type(uint72).max);
    }
}
