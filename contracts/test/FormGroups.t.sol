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
        require(progress().phase == Phase.Forming);
        formRefused(5000, plans(0, 0), TaskRelease.WrongMedian.selector);
        TaskRelease.GroupPlan[] memory rest = plans(1, 1);
        rest[0].members[0].account = node(2);
        form(rest);
        same(groupAt(2).leader, 2, "second batch");
    }

    function test_refusesBadPicks() public {
        openTask(2);
        formRefused(100, plans(1, 0), TaskRelease.BadGroup.selector);
        admit(node(3), 1);
        formRefused(100, plans(1, 3), TaskRelease.NotJoined.selector);
        TaskRelease.GroupPlan[] memory list = plans(2, 1);
        TaskRelease.Pick memory pick = list[1].members[0];
        pick.sealedKey = new bytes(MAX_KEYS + 1);
        formRefused(100, list, TextTooLong.selector);
        pick.account = node(1);
        formRefused(100, list, TaskRelease.AlreadySeated.selector);
        list[0].leader = 1;
        formRefused(100, list, TaskRelease.BadGroup.selector);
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

    function test_theNamedLeaderLeadsIfItIsReachable() public {
        openTask(6);
        announce(6, "");
        TaskRelease.GroupPlan[] memory list = plans(2, 3);
        (list[0].leader, list[1].leader) = (2, 2);
        form(list);
        same(groupAt(1).leader, 3, "named");
        same(groupAt(2).leader, 4, "the lowest seat instead");
    }

    function testFuzz_capsRowsAtThreeMediansUnlessCreditIsOff(uint32 rows, bool off) public {
        if (rows == 0) rows = 1;
        if (off) rules.creditRule = CreditRule.None;
        openTask(2);
        recruit(3, claim(rows));
        form(plans(1, 3));
        same(seatAt(3).rows, off || rows < 300 ? rows : 300, "rows");
    }
}
