// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.30;

import "./Fixture.sol";

contract ComplainTest is Deployed {
    function complaintRefused(uint16 seat, uint32 turn, bytes4 selector) private {
        refused(node(seat), selector);
        aggregation.complain(task, seat, turn);
    }

    function test_refusals() public {
        runTask(2, 4);
        complaintRefused(1, 1, Runs.NotAMember.selector);
        complaintRefused(2, 2, Groups.WrongTurn.selector);
        complain(2);
        complaintRefused(2, 1, Runs.AlreadyDone.selector);
        move(6, 1);
        complaintRefused(6, 1, Runs.NotAMember.selector);
        submit(1);
        complaintRefused(3, 1, Groups.SubmissionPending.selector);
    }

    function test_mostOfThoseLastSeenReplaceTheLeader() public {
        runTask(1, 5);
        complain(2);
        complain(3);
        same(groupAt(1).leader, 1, "half");
        complain(4);
        same(groupAt(1).leader, 2, "most");
        same(seatAt(1).credit, HALF, "credit");
        complain(3);
        complain(4);
        same(groupAt(1).leader, 3, "the silent are not counted");
    }

    function test_anOrganisationsSeatsComplainAsOne() public {
        for (uint16 seat = 3; seat <= 7; ++seat) {
            employer[seat] = "large";
        }
        runTask(1, 7);
        for (uint16 seat = 3; seat <= 7; ++seat) {
            complain(seat);
        }
        same(groupAt(1).turn, 1, "one organisation of three");
        complain(2);
        same(groupAt(1).turn, 2, "two of three");
    }
}
