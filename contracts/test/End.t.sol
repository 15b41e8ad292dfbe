// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.30;

import "./Fixture.sol";

contract EndTest is Deployed {
    function abandon(address sender) private {
        vm.prank(sender);
        release.abandon(task);
    }

    function discard(uint16 id) private {
        submit(id);
        uint16[7] memory seats = committee();
        for (uint8 i; i < 3; ++i) {
            vote(seats[i], Outcome(i), 0);
        }
        expireVote(Outcome.Accepted);
    }

    function test_abandonRefusesOthersUntilGroupingIsOverdue() public {
        openTask(1);
        vm.warp(block.timestamp + 329);
        refused(node(1), NotYetDue.selector);
        release.abandon(task);
        vm.warp(block.timestamp + 1);
        refused(OTHER_PUBLISHER, NotNode.selector);
        release.abandon(task);
        abandon(node(1));
        ended(State.Failed, Ending.NeverGrouped);
    }

    function test_abandonRefusesARunningTask() public {
        runTask(1, 2);
        refused(PUBLISHER, TaskRelease.NotOpen.selector);
        release.abandon(task);
    }

    function test_cancelRefusesAnEndedTask() public {
        runTask(1, 2);
        cancel();
        ended(State.Cancelled, Ending.Cancelled);
        refused(PUBLISHER, TaskRelease.AlreadyEnded.selector);
        release.cancel(task);
    }

    function test_abandonNamesWhatWasLacking() public {
        (needs.nodes, needs.compute) = (2, 30);
        openTask(1);
        abandon(PUBLISHER);
        ended(State.Failed, Ending.TooFewNodes);
        openTask(2);
        abandon(PUBLISHER);
        ended(State.Failed, Ending.TooLittleCompute);
    }

    function test_roundsCountRefusalsToo() public {
        rules.rounds = 1;
        runTask(2, 2);
        accept(1, 0);
        submit(2);
        decide(Outcome.Refused, 0);
        ended(State.Finished, Ending.Rounds);
    }

    function test_targetScore() public {
        rules.target = -5;
        runTask(1, 2);
        accept(1, -6);
        accept(1, -5);
        ended(State.Finished, Ending.TargetScore);
    }

    function test_anEqualScoreIsBestButDoesNotRenewPatience() public {
        rules.patience = 2;
        runTask(1, 2);
        accept(1, 5);
        accept(1, 5);
        accept(1, 4);
        ended(State.Finished, Ending.Patience);
        same(progress().best, 2, "best");
    }

    function test_timeLimitEndsAtAVoteOrWhenEnforced() public {
        rules.timeLimit = 20;
        for (uint256 i; i < 2; ++i) {
            runTask(1, 2);
            accept(1, 0);
            vm.warp(block.timestamp + 20);
            if (i == 0) {
                accept(1, 0);
            } else {
                vm.prank(node(2));
                aggregation.expireTask(task);
            }
            ended(State.Finished, Ending.TimeLimit);
        }
    }

    function test_noVersionIsAFailure() public {
        rules.rounds = 1;
        runTask(1, 2);
        submit(1, 0, judgeAll(1, Verdict.Harmful));
        decide(Outcome.Accepted, 0);
        ended(State.Failed, Ending.NothingAccepted);
    }

    function test_tenDiscardsInARowFail() public {
        runTask(2, 2);
        for (uint16 i; i < 10; ++i) {
            discard(i % 2 + 1);
        }
        ended(State.Failed, Ending.Discards);
    }

    function test_oneGroupsDiscardsFailTheTaskOnlyWhenNoOtherIsLive() public {
        runTask(2, 2);
        for (uint256 i; i < 12; ++i) {
            discard(1);
        }
        same(progress().discards, 1, "discards");
        expireTurn(2);
        for (uint256 i; i < 9; ++i) {
            discard(1);
        }
        ended(State.Failed, Ending.Discards);
    }

    function test_nobodyToLead() public {
        openTask(1);
        announce(1, "");
        form(plans(1, 1));
        for (uint256 i; i < 10; ++i) {
            expireTurn(1);
        }
        ended(State.Failed, Ending.NoLeader);
    }
}
