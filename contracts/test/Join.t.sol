// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.30;

import "./Fixture.sol";

contract JoinTest is Deployed {
    function joinRefused(TaskRelease.Claim memory offered, bytes4 selector) private {
        admit(node(9), 1);
        refused(node(9), selector);
        release.join(task, offered);
    }

    function test_refusesAnUnknownOrEndedTask() public {
        joinRefused(claim(1), TaskRelease.NotOpen.selector);
        publish();
        cancel();
        joinRefused(claim(1), TaskRelease.NotOpen.selector);
        refused(node(9), TaskRelease.NotOpen.selector);
        release.decline(task, "");
    }

    function test_refusesAfterTheWindowUntilTheTaskRuns() public {
        publish();
        vm.warp(block.timestamp + 30);
        recruit(1, claim(100));
        vm.warp(block.timestamp + 1);
        joinRefused(claim(1), TaskRelease.JoinWindowClosed.selector);
        form(plans(1, 1));
        recruit(9, claim(100));
        same(release.taskAt(task).joined, 2, "joined");
    }

    function test_refusesASecondAnswer() public {
        publish();
        recruit(9, claim(100));
        joinRefused(claim(1), TaskRelease.AlreadyJoined.selector);
        refused(node(9), TaskRelease.AlreadyJoined.selector);
        release.decline(task, "");
    }

    function test_refusesAClaimBelowTheRequirements() public {
        needs.reputation = HALF + 1;
        publish();
        joinRefused(claim(0), TaskRelease.NoRows.selector);
        joinRefused(TaskRelease.Claim(1, 10, 101, 0, 0, false), TaskRelease.LatencyTooHigh.selector);
        joinRefused(claim(1), TaskRelease.ReputationTooLow.selector);
    }

    function test_refusesALongReason() public {
        publish();
        admit(node(1), 1);
        refused(node(1), TextTooLong.selector);
        release.decline(task, text(257));
    }

    function test_aNodeThatDeclinedMayStillJoin() public {
        needs.reputation = HALF;
        publish();
        admit(node(1), 1);
        vm.expectEmit();
        emit TaskRelease.Declined(task, node(1), "no data");
        vm.prank(node(1));
        release.decline(task, "no data");
        recruit(1, claim(100));
        same(release.taskAt(task).joinedCompute, 10, "compute");
    }
}
