// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.30;

import "./Fixture.sol";

contract ExpireTest is Deployed {
    function test_refusesBeforeTheDeadline() public {
        rules.timeLimit = 100;
        runTask(2, 2);
        submit(1);
        waitUntil(poll().deadline - 1);
        refused(node(1), NotYetDue.selector);
        aggregation.expireVote(task, 1);
        waitUntil(groupAt(2).deadline - 1);
        refused(node(1), NotYetDue.selector);
        aggregation.expireTurn(task, 2, 1);
        refused(node(1), NotYetDue.selector);
        aggregation.expireTask(task);
        refused(node(1), Groups.SubmissionPending.selector);
        aggregation.expireTurn(task, 1, 1);
    }

    function test_aMinorityDecidesNothingAtTheDeadline() public {
        runTask(1, 5);
        submit(1);
        voteEach(4, 5, wrong(1));
        expireVote();
        require(poll().widened);
        expireVote();
        require(progress().head == 0 && progress().discards == 1 && seatAt(1).lapses == 0);
    }

    function test_aSplitVoteExpiresAndDoesNotCountTowardFailure() public {
        runTask(1, 5);
        submit(1);
        voteEach(1, 2, right(1));
        vote(3, bare(Outcome.Expired));
        expireVote();
        require(progress().head == 0 && progress().discards == 0 && groupAt(1).leader == 2);
    }

    function test_tenDiscardsInARowFailTheTask() public {
        runTask(1, 3);
        for (uint256 i; i < 10; ++i) {
            submit(1);
            expireVote();
            expireVote();
        }
        ended(State.Failed, Ending.Discards);
    }

    function test_aGroupWithNobodyToLeadMergesIntoTheNearest() public {
        runTask(3, 1);
        expireTurn(2);
        same(seatAt(2).credit, HALF, "credit");
        expireTurn(2);
        require(groupAt(2).merged && seatAt(2).group == 1);
    }

    function test_theLastGroupIsRecalledBeforeTheTaskFails() public {
        runTask(1, 1);
        for (uint256 i; i < 10; ++i) {
            same(groupAt(1).leader, 1, "recalled");
            expireTurn(1);
            expireTurn(1);
        }
        ended(State.Failed, Ending.NoLeader);
    }

    function test_theTimeLimitWaitsForADispute() public {
        rules.timeLimit = 5;
        runTask(1, 3);
        accept(1, 1);
        dispute(3, 1, Outcome.Refused);
        waitUntil(progress().endsAt);
        refused(node(1), NotYetDue.selector);
        aggregation.expireTask(task);
        decide(1, right(1));
        ended(State.Finished, Ending.TimeLimit);
    }
}
