// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.30;

import "./Fixture.sol";

contract ClosingTest is Deployed {
    /// Fifteen organisations, whose committee has just accepted a version that meets the target.
    function close(Ballot memory ballot) private {
        rules.target = 100;
        runTask(3, 5);
        submit(1);
        sign(ballot);
        require(progress().phase == Phase.Closing, "not closing");
    }

    function test_takesNoMoreWork() public {
        close(right(100));
        refused(node(6), NotRunning.selector);
        aggregation.submit(task, 2, 1, "", "", 0, "");
    }

    function test_endsOnceEveryOrganisationHasVoted() public {
        close(right(100));
        voteEach(1, 14, right(0));
        ended(State.Running, Ending.None);
        vote(15, bare(Outcome.Refused));
        ended(State.Finished, Ending.TargetScore);
        same(seatAt(15).credit, HALF, "credit");
    }

    function test_aMinorityCanNeitherHurryNorHoldTheEnd() public {
        close(right(100));
        voteEach(1, 7, right(0));
        expireVote();
        ended(State.Running, Ending.None);
        vote(8, right(0));
        expireVote();
        ended(State.Finished, Ending.TargetScore);
    }

    function test_waitsTenDeadlinesForASilentMajority() public {
        close(right(100));
        for (uint256 i; i < 10; ++i) {
            expireVote();
        }
        ended(State.Finished, Ending.TargetScore);
    }

    function test_aWonDisputeReopensTheTask() public {
        close(wrong(100));
        dispute(15, 1, Outcome.Refused);
        decide(1, bare(Outcome.Refused));
        require(progress().phase == Phase.Running && progress().bestScore == 0);
        accept(2, 1);
        same(progress().head, 1, "head");
    }

    function test_aLostDisputeLeavesTheOthersTheirFullTime() public {
        close(right(100));
        dispute(15, 1, Outcome.Refused);
        expireVote();
        require(poll().subject == Subject.Closing);
        same(poll().deadline, vm.getBlockTimestamp() + rules.voteSeconds, "deadline");
    }
}
