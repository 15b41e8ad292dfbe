// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.30;

import "./Fixture.sol";

/// `appeal`, `rekey` and `reportFault`.
contract NoticesTest is Deployed {
    function test_refusals() public {
        runTask(1, 3);
        refused(node(1), Runs.NotYourSeat.selector);
        aggregation.appeal(task, 2, "update");
        refused(node(1), Runs.NotYourSeat.selector);
        aggregation.rekey(task, 2, "");
        refused(node(1), Runs.NotYourSeat.selector);
        aggregation.reportFault(task, 2, 1, "");
        refused(node(1), TextTooLong.selector);
        aggregation.rekey(task, 1, new bytes(MAX_KEYS + 1));
        refused(node(1), TextTooLong.selector);
        aggregation.reportFault(task, 1, 1, text(257));
        refused(node(1), Groups.WrongTurn.selector);
        aggregation.reportFault(task, 1, 2, "");
        move(3, 0);
        refused(node(3), Runs.NotAMember.selector);
        aggregation.rekey(task, 3, "");
    }

    function test_appealsAndKeysArePublished() public {
        runTask(1, 3);
        vm.expectEmit();
        emit Groups.Appealed(task, 2, "update");
        vm.prank(node(2));
        aggregation.appeal(task, 2, "update");
        vm.expectEmit();
        emit Groups.Rekeyed(task, 2, "bundle");
        vm.prank(node(2));
        aggregation.rekey(task, 2, "bundle");
    }

    function test_aRoundDoesNotWaitForThoseWhoReportAFault() public {
        runTask(1, 3);
        submit(1, ALL, judge(1, Verdict.Neutral));
        decide(1, right(1));
        same(progress().rounds, 0, "one of three");
        vm.prank(node(2));
        aggregation.reportFault(task, 2, 2, "out of memory");
        submit(1, ALL, judge(1, Verdict.Neutral));
        decide(1, right(1));
        same(progress().rounds, 1, "two of three");
    }
}
