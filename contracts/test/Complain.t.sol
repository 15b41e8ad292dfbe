// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.30;

import "./Fixture.sol";

contract ComplainTest is Deployed {
    function complaintRefused(uint16 seat, uint32 turn, bytes4 selector) private {
        refused(node(seat), selector);
        aggregation.complain(task, seat, turn);
    }

    function test_refusesAllButAMembersFirstComplaintInTheTurn() public {
        runTask(1, 5);
        refused(node(3), Runs.NotYourSeat.selector);
        aggregation.complain(task, 2, 1);
        complaintRefused(1, 1, Groups.NotAMember.selector);
        complaintRefused(2, 2, Groups.WrongTurn.selector);
        complain(2);
        complaintRefused(2, 1, Runs.AlreadyDone.selector);
        move(5, 0);
        complaintRefused(5, 1, Groups.NoSuchGroup.selector);
        submit(1);
        complaintRefused(3, 1, Groups.SubmissionPending.selector);
    }

    function test_refusesAVisitor() public {
        runTask(2, 1);
        move(2, 1);
        complaintRefused(2, 1, Groups.NotAMember.selector);
    }

    function test_refusesAnAppealFromOutside() public {
        runTask(1, 2);
        refused(node(1), Runs.NotYourSeat.selector);
        aggregation.appeal(task, 2, "update");
        move(2, 0);
        refused(node(2), Groups.NotAMember.selector);
        aggregation.appeal(task, 2, "update");
    }

    function test_anAppealIsRecorded() public {
        runTask(1, 2);
        vm.expectEmit();
        emit Groups.Appealed(task, 2, "update");
        vm.prank(node(2));
        aggregation.appeal(task, 2, "update");
    }

    function test_mostOfTheGroupReplacesItsLeaderAtNoCostInCredit() public {
        runTask(1, 5);
        complain(2);
        complain(3);
        same(groupAt(1).leader, 1, "half");
        complain(4);
        same(groupAt(1).leader, 2, "most");
        same(seatAt(1).credit, HALF, "credit");
    }

    function test_aComplaintLeavesWithItsAuthor() public {
        runTask(1, 6);
        for (uint16 seat = 2; seat <= 4; ++seat) {
            complain(seat);
            move(seat, 0);
        }
        same(groupAt(1).leader, 1, "leader");
    }

    function test_visitorsAndAbsenteesDoNotShieldALeader() public {
        runTask(2, 3);
        submit(1, ALL, bytes.concat(judge(1, Verdict.Neutral), judge(2, Verdict.Absent), judge(3, Verdict.Neutral)));
        decide(Outcome.Accepted, 0);
        move(6, 1);
        complain(3);
        same(groupAt(1).leader, 3, "leader");
    }
}
