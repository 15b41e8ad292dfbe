// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.30;

import "./Fixture.sol";

contract ExpireTest is Deployed {
    function test_refusesBeforeEachDeadline() public {
        rules.timeLimit = 60;
        runTask(2, 2);
        vm.warp(block.timestamp + 50);
        submit(2);
        vm.warp(block.timestamp + 9);
        refused(node(1), NotYetDue.selector);
        aggregation.expireTurn(task, 1, 1);
        refused(node(1), NotYetDue.selector);
        aggregation.expireVote(task, 1, ballot(Outcome.Accepted));
        refused(node(1), NotYetDue.selector);
        aggregation.expireTask(task);
    }

    function test_refusesWhatIsNotAwaited() public {
        runTask(2, 2);
        submit(2);
        vm.warp(block.timestamp + 365 days);
        refused(node(1), Groups.NoSuchGroup.selector);
        aggregation.expireTurn(task, 3, 0);
        refused(node(1), Groups.WrongTurn.selector);
        aggregation.expireTurn(task, 1, 0);
        refused(node(1), Groups.SubmissionPending.selector);
        aggregation.expireTurn(task, 2, 1);
        refused(node(1), GlobalAggregation.NotUnderVote.selector);
        aggregation.expireVote(task, 2, ballot(Outcome.Accepted));
        refused(node(1), NotYetDue.selector);
        aggregation.expireTask(task);
    }

    function test_mostVotesCastDecideAndMustBeNamed() public {
        runTask(3, 3);
        submit(1);
        expireVote(Outcome.Accepted);
        vote(2, Outcome.Accepted, 0);
        vote(3, Outcome.Accepted, 0);
        vote(4, Outcome.Refused, 0);
        waitUntil(poll().deadline);
        refused(node(1), GlobalAggregation.BadBallot.selector);
        aggregation.expireVote(task, 1, ballot(Outcome.Refused));
        expireVote(Outcome.Accepted);
        same(progress().head, 1, "head");
    }

    function test_aSilentCommitteeMemberLosesItsOfficeButNoCredit() public {
        runTask(3, 2);
        uint24 credit = seatAt(3).credit;
        submit(1);
        vote(1, Outcome.Accepted, 0);
        expireVote(Outcome.Accepted);
        require(poll().plenary && seatAt(3).away && seatAt(5).away && !seatAt(1).away);
        require(groupAt(2).leader == 4 && !groupAt(2).live && groupAt(1).leader == 1);
        same(seatAt(3).credit, credit, "credit");
    }

    function test_aTieDiscards() public {
        runTask(2, 2);
        submit(1);
        vote(1, Outcome.Accepted, 0);
        vote(3, Outcome.Refused, 0);
        expireVote(Outcome.Accepted);
        expireVote(Outcome.Accepted);
        require(progress().head == 0 && progress().discards == 1 && groupAt(1).turn == 2);
    }

    function test_aLeaderThatLapsedTwiceLeadsLast() public {
        runTask(2, 2);
        for (uint256 i; i < 2; ++i) {
            same(groupAt(1).leader, 1, "leads");
            expireTurn(1);
            same(groupAt(1).leader, 2, "replaced");
            accept(1, 0);
        }
        same(groupAt(1).leader, 2, "passed over");
        same(seatAt(1).credit, HALF, "credit");
    }

    function test_aGroupWithNoLeaderMergesIntoTheNearest() public {
        runTask(4, 1);
        expireTurn(3);
        expireTurn(3);
        same(seatAt(3).group, 2, "nearest");
        refused(node(1), Groups.NoSuchGroup.selector);
        aggregation.move(task, 1, 3);
    }

    function test_theLastGroupRecallsItsMembers() public {
        runTask(1, 1);
        expireTurn(1);
        same(groupAt(1).leader, 0, "lapsed");
        expireTurn(1);
        accept(1, 0);
        require(progress().head == 1 && progress().discards == 0);
    }
}
