// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.30;

import "./Fixture.sol";

contract ReputationTest is Deployed {
    function carryRefused(uint24[] memory credits) private {
        vm.expectRevert(Consortium.BadHistory.selector);
        consortium.carry(node(1), PUBLISHER, credits);
    }

    function judgeFriendAndRival() private {
        runTask(1, 2);
        submit(1, ALL, bytes.concat(judge(1, Verdict.Helpful), judge(2, Verdict.Harmful)));
        decide(1, right(0));
    }

    function test_carriesOneSoundHistory() public {
        carryRefused(new uint24[](6));
        uint24[] memory credits = new uint24[](2);
        credits[0] = 1_000_001;
        carryRefused(credits);
        (credits[0], credits[1]) = (900_000, 700_000);
        consortium.carry(node(1), PUBLISHER, credits);
        same(consortium.reputationOf(node(1), PUBLISHER), 700_000, "carried");
        carryRefused(credits);
    }

    function test_remembersFiveTasks() public {
        judgeFriendAndRival();
        same(consortium.reputationOf(node(1), PUBLISHER), 550_000, "helpful");
        for (uint256 i; i < 5; ++i) {
            same(consortium.reputationOf(node(2), PUBLISHER), 425_000, "harmful");
            runTask(1, 2);
        }
        same(consortium.reputationOf(node(2), PUBLISHER), HALF, "forgotten");
    }

    function test_aPublishersTasksCountWithNobodyElse() public {
        judgeFriendAndRival();
        same(consortium.reputationOf(node(1), OTHER_PUBLISHER), HALF, "friend");
        needs.reputation = HALF;
        publish();
        refused(node(2), TaskRelease.ReputationTooLow.selector);
        release.join(task, claim(100));
        vm.prank(OTHER_PUBLISHER);
        task = release.publish(offer(), needs, rules);
        recruit(2, claim(100));
        same(release.taskAt(task).joined, 1, "the rival joins elsewhere");
    }
}
