// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.30;

import "./Fixture.sol";

contract MoveTest is Deployed {
    function moveRefused(uint16 caller, uint16 seat, uint16 to, bytes4 selector) private {
        refused(node(caller), selector);
        aggregation.move(task, seat, to);
    }

    function test_refusals() public {
        runTask(2, 2);
        moveRefused(1, 2, 0, Runs.NotYourSeat.selector);
        moveRefused(1, 1, 1, Runs.AlreadyDone.selector);
        moveRefused(1, 1, 3, Groups.NoSuchGroup.selector);
        moveRefused(1, 9, 0, Runs.NotAMember.selector);
        move(2, 0);
        moveRefused(2, 2, 1, Runs.NotAMember.selector);
        consortium.revoke(node(3));
        moveRefused(1, 3, 1, Runs.NotYourSeat.selector);
    }

    function test_anyNodeTakesARevokedLeaderOut() public {
        runTask(2, 2);
        consortium.revoke(node(3));
        vm.prank(node(1));
        aggregation.move(task, 3, 0);
        same(groupAt(2).leader, 4, "leader");
        same(inspector.electorateOf(task).length, 3, "electorate");
    }

    function test_votesDoNotOutliveTheirElectorate() public {
        runTask(1, 5);
        submit(1);
        voteEach(4, 5, wrong(1));
        move(4, 0);
        move(5, 0);
        vote(3, wrong(1));
        same(progress().head, 0, "head");
        decide(1, right(1));
        require(aggregation.versionAt(task, 1).cid == "right");
    }

    function test_twoFriendsCannotPassTheOfficeBetweenThem() public {
        runTask(2, 3);
        for (uint16 seat = 1; seat <= 2; ++seat) {
            same(groupAt(1).leader, seat, "a friend leads");
            move(seat, 2);
            move(seat, 1);
        }
        same(groupAt(1).leader, 3, "leader");
    }

    function test_aLeaderThatHasSubmittedMovesFreelyButStillAnswers() public {
        runTask(2, 2);
        submit(1);
        move(1, 2);
        same(seatAt(1).lapses, 0, "lapses");
        decide(2, bare(Outcome.Refused));
        same(seatAt(1).credit, HALF / 4, "credit");
    }
}
