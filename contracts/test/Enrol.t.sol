// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.30;

import "./Fixture.sol";

contract EnrolTest is Deployed {
    function enrolRefused(uint256 seat, uint16 id, bytes4 selector) private {
        refused(PUBLISHER, selector);
        release.enrol(task, node(seat), id, "");
    }

    function test_refusals() public {
        openTask(3);
        enrolRefused(3, 1, NotRunning.selector);
        form(plans(1, 2));
        enrolRefused(4, 1, TaskRelease.NotJoined.selector);
        enrolRefused(3, 0, Groups.NoSuchGroup.selector);
        enrolRefused(3, 2, Groups.NoSuchGroup.selector);
        enrolRefused(2, 1, Runs.AlreadyDone.selector);
        consortium.revoke(node(3));
        enrolRefused(3, 1, TaskRelease.NotJoined.selector);
    }

    function test_aSeatEnrolsNobody() public {
        runTask(1, 3);
        recruit(4, claim(100));
        refused(node(2), NotPublisher.selector);
        release.enrol(task, node(4), 1, "");
        refused(node(4), NotPublisher.selector);
        release.enrol(task, node(4), 1, "");
    }

    function test_aNewcomerHasCappedRowsAndAVote() public {
        runTask(1, 2);
        recruit(3, claim(9_000));
        enrol(3, 1);
        same(seatAt(3).rows, 300, "rows");
        submit(1);
        voteEach(2, 3, right(1));
        same(progress().head, 1, "head");
    }

    function test_aNodeComesBackWithTheCreditThatItLeftWith() public {
        runTask(1, 3);
        submit(1, ALL, judge(3, Verdict.Harmful));
        decide(1, right(1));
        move(3, 0);
        enrol(3, 1);
        same(seatAt(3).credit, 350_000, "credit");
        same(inspector.electorateOf(task).length, 3, "electorate");
    }
}
