// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.30;

import "./Fixture.sol";

contract MoveTest is Deployed {
    function test_refusesAnotherNodesSeat() public {
        runTask(2, 2);
        refused(node(1), Runs.NotYourSeat.selector);
        aggregation.move(task, 2, 0);
        consortium.revoke(node(2));
        refused(node(1), Runs.NotYourSeat.selector);
        aggregation.move(task, 2, 2);
    }

    function test_refusesAMoveToNowhere() public {
        runTask(2, 2);
        refused(node(1), Runs.AlreadyDone.selector);
        aggregation.move(task, 1, 1);
        refused(node(1), Runs.AlreadyDone.selector);
        aggregation.move(task, 9, 0);
        refused(node(1), Groups.NoSuchGroup.selector);
        aggregation.move(task, 1, 3);
    }

    function test_anyNodeRemovesARevokedLeader() public {
        runTask(2, 2);
        consortium.revoke(node(1));
        vm.prank(node(4));
        aggregation.move(task, 1, 0);
        same(groupAt(1).leader, 2, "leader");
    }

    function test_aNodeComesBackWithItsCredit() public {
        runTask(2, 2);
        submit(1, ALL, judgeAll(1, Verdict.Harmful));
        move(2, 0);
        decide(Outcome.Accepted, 0);
        move(2, 2);
        same(seatAt(2).credit, 350_000, "leaving escapes no verdict");
        same(groupAt(2).members.length, 3, "members");
    }

    function test_aPendingSubmissionOutlivesItsLeadersMove() public {
        runTask(3, 2);
        submit(1);
        move(1, 2);
        same(groupAt(1).turn, 1, "turn");
        decide(Outcome.Accepted, 0);
        require(progress().head == 1 && groupAt(1).leader == 2);
    }

    function test_anEmptyCommitteeHandsOverAtOnce() public {
        runTask(2, 1);
        submit(1);
        submit(2);
        move(1, 0);
        move(2, 0);
        decide(Outcome.Accepted, 0);
        require(poll().submission == 2 && poll().size == 0 && poll().plenary);
    }
}
