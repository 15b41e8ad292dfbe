// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.30;

import "./Fixture.sol";

contract EnrolTest is Deployed {
    function enrolRefused(address sender, uint16 seat, uint16 group, bytes4 selector) private {
        refused(sender, selector);
        release.enrol(task, node(seat), group, "sealed");
    }

    function test_refusesUnlessRunning() public {
        openTask(1);
        enrolRefused(PUBLISHER, 1, 1, NotRunning.selector);
    }

    function test_refusesThoseWithoutTheKey() public {
        runTask(1, 2);
        recruit(3, 100);
        address[4] memory others = [node(3), OTHER_PUBLISHER, AUDITOR, OUTSIDER];
        for (uint256 i; i < others.length; ++i) {
            enrolRefused(others[i], 3, 1, TaskRelease.NotKeyHolder.selector);
        }
    }

    function test_refusesABadNewcomerOrGroup() public {
        runTask(1, 2);
        enrolRefused(node(1), 3, 1, TaskRelease.NotJoined.selector);
        enrolRefused(node(1), 2, 1, TaskRelease.AlreadySeated.selector);
        recruit(3, 100);
        enrolRefused(node(1), 3, 0, Groups.NoSuchGroup.selector);
        enrolRefused(node(1), 3, 2, Groups.NoSuchGroup.selector);
    }

    function test_aMemberOrThePublisherSeatsANewcomer() public {
        runTask(1, 2);
        for (uint16 seat = 3; seat <= 4; ++seat) {
            recruit(seat, 5000);
            vm.prank(seat == 3 ? node(2) : PUBLISHER);
            release.enrol(task, node(seat), 1, "sealed");
            same(release.seatOf(task, node(seat)), seat, "seat");
            same(seatAt(seat).rows, 300, "rows");
            same(seatAt(seat).credit, HALF, "credit");
        }
        same(groupAt(1).weight, 50e6, "weight waits for an accepted submission");
    }
}
