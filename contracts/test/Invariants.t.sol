// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.30;

import "./Handler.sol";

contract InvariantsTest {
    Handler handler = new Handler();

    function targetContracts() external view returns (address[] memory targets) {
        targets = new address[](1);
        targets[0] = address(handler);
    }

    /// One function, because Forge plays the whole campaign again for each.
    function invariant_theTaskStaysConsistent() public view {
        (TaskRelease release, GlobalAggregation aggregation, uint32 task) = handler.world();
        Runs.Progress memory progress = aggregation.progressOf(task);
        require(progress.running == (release.taskAt(task).state == State.Running), "the contracts disagree");
        if (!progress.running) return;
        require(progress.best <= progress.head && progress.head <= progress.counted, "versions");
        require((progress.best == 0) == (progress.head == 0), "best");
        require(aggregation.versionAt(task, progress.best).cid != 0, "the result is stored");

        Runs.Totals memory totals = aggregation.totalsOf(task);
        Seat[] memory seats = aggregation.seatsOf(task);
        Runs.Group[] memory groups = new Runs.Group[](totals.groups + 1);
        for (uint16 id = 1; id <= totals.groups; ++id) {
            groups[id] = aggregation.groupAt(task, id);
        }
        (Runs.Poll memory poll, uint16[7] memory committee) = aggregation.pollOf(task);
        groupsPartitionThosePresent(totals, groups, seats);
        totalsAddUpTheLiveGroups(totals, groups);
        leadersAreFitMembers(groups, seats);
        theQueueHoldsEveryPendingSubmissionInOrder(totals, groups, poll);
        if (poll.submission != 0) theOpenVoteIsSound(poll, committee, seats.length);
    }

    function groupsPartitionThosePresent(Runs.Totals memory totals, Runs.Group[] memory groups, Seat[] memory seats)
        private
        pure
    {
        uint256 listed;
        for (uint16 id = 1; id < groups.length; ++id) {
            require(!groups[id].merged || groups[id].members.length == 0, "a merged group has members");
            for (uint256 i; i < groups[id].members.length; ++i) {
                uint16 seat = groups[id].members[i];
                require(seats[seat - 1].group == id && (listed >> seat) & 1 == 0, "a seat is misplaced");
                listed |= 1 << seat;
            }
        }
        uint256 present;
        for (uint256 seat = 1; seat <= seats.length; ++seat) {
            require((seats[seat - 1].group != 0) == ((listed >> seat) & 1 == 1), "a seat is unlisted");
            require(seats[seat - 1].credit >= 10_000 && seats[seat - 1].credit < ONE, "credit is out of range");
            present += (listed >> seat) & 1;
        }
        require(present == totals.present, "present");
    }

    function totalsAddUpTheLiveGroups(Runs.Totals memory totals, Runs.Group[] memory groups) private pure {
        (uint256 count, uint256 weight, uint256 versions) = (0, 0, 0);
        for (uint256 id = 1; id < groups.length; ++id) {
            if (!groups[id].live) continue;
            (count, weight, versions) = (count + 1, weight + groups[id].weight, versions + groups[id].versions);
        }
        require(count == totals.liveGroups && weight == totals.liveWeight && versions == totals.liveVersions, "totals");
    }

    function leadersAreFitMembers(Runs.Group[] memory groups, Seat[] memory seats) private pure {
        for (uint256 id = 1; id < groups.length; ++id) {
            if (groups[id].leader == 0 || groups[id].submission != 0) continue;
            require(seats[groups[id].leader - 1].group == id, "a leader has left its group");
            require(seats[groups[id].leader - 1].mayLead, "a leader may not lead");
        }
    }

    function theQueueHoldsEveryPendingSubmissionInOrder(
        Runs.Totals memory totals,
        Runs.Group[] memory groups,
        Runs.Poll memory poll
    ) private pure {
        uint32 pending;
        for (uint256 id = 1; id < groups.length; ++id) {
            if (groups[id].submission != 0) ++pending;
        }
        require(poll.submission == (pending == 0 ? 0 : totals.submissions - pending + 1), "the oldest is under vote");
        (uint16 last, uint16 next) = (0, pending == 0 ? 0 : totals.front);
        for (uint32 i; i < pending; ++i) {
            require(groups[next].submission == poll.submission + i, "the queue is out of order");
            (last, next) = (next, groups[next].nextInQueue);
        }
        require(next == 0 && last == totals.back, "the queue's end");
    }

    function theOpenVoteIsSound(Runs.Poll memory poll, uint16[7] memory committee, uint256 seats) private pure {
        require(poll.alpha <= ONE && poll.top <= poll.cast, "poll");
        require(poll.top <= (poll.plenary ? seats : poll.size) / 2, "a majority is kept waiting");
        for (uint256 i; i < 7; ++i) {
            require((committee[i] != 0) == (i < poll.size), "the committee's size");
            for (uint256 j; j < i && i < poll.size; ++j) {
                require(committee[i] != committee[j], "a seat votes twice");
            }
        }
    }
}
