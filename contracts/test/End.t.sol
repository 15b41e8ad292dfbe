// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.30;

import "./Fixture.sol";

contract EndTest is Deployed {
    function abandon(address caller) private {
        vm.prank(caller);
        release.abandon(task);
    }

    function test_refusals() public {
        openTask(1);
        waitUntil(release.taskAt(task).joinBy + 299);
        refused(node(1), NotYetDue.selector);
        release.abandon(task);
        form(plans(1, 1));
        refused(PUBLISHER, TaskRelease.NotOpen.selector);
        release.abandon(task);
        cancel();
        ended(State.Cancelled, Ending.Cancelled);
        refused(PUBLISHER, TaskRelease.AlreadyEnded.selector);
        release.cancel(task);
    }

    function test_anAbandonedTaskSaysWhatItLacked() public {
        (needs.nodes, needs.compute) = (2, 30);
        Ending[3] memory endings = [Ending.TooFewNodes, Ending.TooLittleCompute, Ending.NeverGrouped];
        for (uint256 i; i < 3; ++i) {
            openTask(i + 1);
            if (i == 2) waitUntil(release.taskAt(task).joinBy + 300);
            abandon(i == 2 ? node(1) : PUBLISHER);
            ended(State.Failed, endings[i]);
        }
    }

    function test_aRoundTakesASubmissionForEachGroup() public {
        rules.rounds = 2;
        runTask(3, 2);
        for (uint16 i; i < 6; ++i) {
            accept(i % 3 + 1, 1);
        }
        ended(State.Finished, Ending.Rounds);
    }

    function test_aSilentMajorityIsPassedOverAfterATurn() public {
        rules.rounds = 1;
        runTask(3, 2);
        for (uint256 i; i < 3; ++i) {
            accept(1, 1);
        }
        waitUntil(groupAt(2).deadline);
        accept(1, 1);
        ended(State.Finished, Ending.Rounds);
    }

    function test_onlyAHigherScoreRenewsPatience() public {
        rules.patience = 2;
        runTask(1, 3);
        int56[5] memory scores = [int56(5), 4, 6, 6, 6];
        for (uint256 i; i < scores.length; ++i) {
            accept(1, scores[i]);
        }
        ended(State.Finished, Ending.Patience);
    }

    function test_theTargetEndsATask() public {
        rules.target = 10;
        runTask(1, 3);
        accept(1, 9);
        accept(1, 10);
        ended(State.Finished, Ending.TargetScore);
    }

    function test_aTaskWithNoVersionFails() public {
        rules.timeLimit = 5;
        runTask(1, 3);
        waitUntil(progress().endsAt);
        vm.prank(node(1));
        aggregation.expireTask(task);
        ended(State.Failed, Ending.NothingAccepted);
    }
}
