// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.30;

import "./Fixture.sol";

contract FormGroupsTest is Deployed {
    function formRefused(uint32 median, TaskRelease.GroupPlan[] memory list, bytes4 selector) private {
        refused(PUBLISHER, selector);
        release.formGroups(task, median, list, true);
    }

    function test_refusesARunningTask() public {
        runTask(1, 2);
        formRefused(100, plans(0, 0), TaskRelease.NotOpen.selector);
    }

    function test_refusesAWrongMedian() public {
        openTask(2);
        formRefused(0, plans(1, 2), TaskRelease.WrongMedian.selector);
        formRefused(99, plans(1, 2), TaskRelease.WrongMedian.selector);
        formRefused(101, plans(1, 2), TaskRelease.WrongMedian.selector);
    }

    function test_batchesMustNameOneMedian() public {
        openTask(2);
        vm.prank(PUBLISHER);
        release.formGroups(task, 100, plans(1, 1), false);
        require(!progress().running);
        formRefused(5000, plans(0, 0), TaskRelease.WrongMedian.selector);
        TaskRelease.GroupPlan[] memory rest = plans(1, 1);
        rest[0].members[0].account = node(2);
        form(rest);
        same(aggregation.leaderOf(task, 2), 2, "second batch");
    }

    function test_refusesBadPicks() public {
        openTask(2);
        formRefused(100, plans(1, 0), TaskRelease.EmptyGroup.selector);
        admit(node(3), 1);
        formRefused(100, plans(1, 3), TaskRelease.NotJoined.selector);
        TaskRelease.GroupPlan[] memory list = plans(2, 1);
        TaskRelease.Pick memory pick = list[1].members[0];
        pick.sealedKey = new bytes(257);
        formRefused(100, list, TextTooLong.selector);
        pick.account = node(1);
        formRefused(100, list, TaskRelease.AlreadySeated.selector);
        pick.credit = 9_999;
        formRefused(100, list, TaskRelease.BadCredit.selector);
        pick.credit = 1_000_000;
        formRefused(100, list, TaskRelease.BadCredit.selector);
        consortium.revoke(node(2));
        formRefused(100, plans(1, 2), TaskRelease.NotJoined.selector);
    }

    function test_refusesTooFewNodesOrTooLittleCompute() public {
        (needs.nodes, needs.compute) = (2, 30);
        openTask(3);
        formRefused(100, plans(1, 1), TaskRelease.TooFewNodes.selector);
        formRefused(100, plans(1, 2), TaskRelease.TooLittleCompute.selector);
        form(plans(1, 3));
        require(release.taskAt(task).state == State.Running);
    }

    function test_electsTheReachableMemberWithMostCredit() public {
        openTask(4);
        announce(2, "");
        TaskRelease.GroupPlan[] memory list = plans(1, 4);
        list[0].members[1].credit = 900_000;
        list[0].members[2].credit = 800_000;
        list[0].members[3].credit = 800_000;
        form(list);
        same(groupAt(1).leader, 3, "leader");
    }

    function testFuzz_capsRowsAtThreeMediansUnlessCreditIsOff(uint32 rows, bool off) public {
        if (rows == 0) rows = 1;
        if (off) rules.creditRule = CreditRule.None;
        openTask(2);
        recruit(3, rows);
        form(plans(1, 3));
        same(seatAt(3).rows, off || rows < 300 ? rows : 300, "rows");
    }
}
