// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.30;

import "./Handler.sol";

/// The handler checks after each action what a minority must never achieve. This checks the books.
abstract contract Invariants {
    Handler handler;

    function play(uint8[2][3] memory shapes) internal {
        handler = Handler(create(bytes.concat(vm.getCode("Handler.sol"), abi.encode(shapes))));
    }

    function targetContracts() external view returns (address[] memory targets) {
        targets = new address[](1);
        targets[0] = address(handler);
    }

    /// One function, because Forge plays the whole campaign again for each.
    function invariant_aMinorityDecidesNothing() public view {
        (GlobalAggregation aggregation, uint32 task) = handler.world();
        Inspector inspector = Inspector(address(aggregation));
        Progress memory progress = aggregation.progressOf(task);
        require(progress.best <= progress.head && progress.head <= progress.accepted, "versions");
        Totals memory totals = inspector.totalsOf(task);
        Group[] memory groups = new Group[](totals.groups + 1);
        for (uint16 id = 1; id <= totals.groups; ++id) {
            groups[id] = inspector.groupAt(task, id);
        }
        Seat[] memory seats = new Seat[](totals.seats + 1);
        for (uint16 seat = 1; seat <= totals.seats; ++seat) {
            seats[seat] = aggregation.seatAt(task, seat);
        }
        groupsPartitionThosePresent(groups, seats);
        theElectorateIsThosePresent(inspector.electorateOf(task), seats);
        totalsAddUpTheLiveGroups(totals, groups);
        if (progress.phase != Phase.Running) return;
        leadersAreFitMembers(groups, seats);
        theQueueHoldsEveryPendingSubmission(inspector.queueOf(task), groups, inspector.pollOf(task));
    }

    function groupsPartitionThosePresent(Group[] memory groups, Seat[] memory seats) private pure {
        bool[] memory isListed = new bool[](seats.length);
        for (uint16 id = 1; id < groups.length; ++id) {
            require(!groups[id].merged || groups[id].members.length == 0, "a merged group has members");
            for (uint256 i; i < groups[id].members.length; ++i) {
                uint16 seat = groups[id].members[i];
                require(seats[seat].group == id && !isListed[seat], "a seat is misplaced");
                isListed[seat] = true;
            }
        }
        for (uint256 seat = 1; seat < seats.length; ++seat) {
            require((seats[seat].group != 0) == isListed[seat], "a seat is unlisted");
            require(seats[seat].credit >= 10_000 && seats[seat].credit < ONE, "credit is out of range");
        }
    }

    function theElectorateIsThosePresent(uint16[] memory electorate, Seat[] memory seats) private pure {
        bool[] memory isPresent = new bool[](seats.length);
        for (uint256 seat = 1; seat < seats.length; ++seat) {
            if (seats[seat].group != 0) isPresent[seats[seat].organisation] = true;
        }
        for (uint256 i; i < electorate.length; ++i) {
            require(isPresent[electorate[i]], "a voter is gone, or listed twice");
            isPresent[electorate[i]] = false;
        }
        for (uint256 i; i < isPresent.length; ++i) {
            require(!isPresent[i], "an organisation has no vote");
        }
    }

    function totalsAddUpTheLiveGroups(Totals memory totals, Group[] memory groups) private pure {
        (uint256 count, uint256 weight, uint256 versions) = (0, 0, 0);
        for (uint256 id = 1; id < groups.length; ++id) {
            if (!groups[id].live) continue;
            (count, weight, versions) = (count + 1, weight + groups[id].weight, versions + groups[id].versions);
        }
        require(count == totals.liveGroups && weight == totals.liveWeight && versions == totals.liveVersions, "totals");
    }

    function leadersAreFitMembers(Group[] memory groups, Seat[] memory seats) private pure {
        for (uint256 id = 1; id < groups.length; ++id) {
            if (groups[id].leader == 0 || groups[id].submission != 0) continue;
            require(seats[groups[id].leader].group == id, "a leader has left its group");
            require(seats[groups[id].leader].mayLead, "a leader may not lead");
        }
    }

    function theQueueHoldsEveryPendingSubmission(Queue memory queue, Group[] memory groups, Poll memory poll)
        private
        pure
    {
        uint32 pending;
        for (uint256 id = 1; id < groups.length; ++id) {
            if (groups[id].submission != 0) ++pending;
        }
        require(pending == 0 || poll.subject != Subject.None, "a submission waits with no deadline");
        uint16 next = queue.front;
        for (; pending > 0; --pending) {
            require(groups[next].submission == queue.submissions - pending + 1, "the queue is out of order");
            next = groups[next].nextInQueue;
        }
        require(next == 0, "the queue's end");
    }
}

contract AllOrganisationsVoteTest is Invariants {
    function setUp() public {
        play([[1, 7], [3, 1], [5, 1]]);
    }
}

contract CommitteesAreDrawnTest is Invariants {
    function setUp() public {
        play([[3, 5], [3, 3], [1, 11]]);
    }
}
