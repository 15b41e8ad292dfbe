// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.30;

import {Formulas} from "./Formulas.sol";
import {Runs} from "./Runs.sol";
import {Standings} from "./Standing.sol";
import {MAX_COMMITTEE, Counters, Pass, Run, StoredGroup, StoredSeat} from "./Storage.sol";
import {Ending, NotYetDue, Seat} from "./Types.sol";

/// Who is in which group, and who leads it. Silence can cost a node its office, but never its credit.
abstract contract Groups is Runs {
    uint256 private constant BENCH_BITS = 32 * MAX_COMMITTEE;

    event GroupFormed(uint32 indexed task, uint16 group, int32 x, int32 y);
    event Seated(uint32 indexed task, uint16 seat, Seat holder);
    event Started(uint32 indexed task, uint40 time);
    event TurnOpened(uint32 indexed task, uint16 group, uint32 turn, uint16 leader, uint32 base, uint40 time);
    event Complained(uint32 indexed task, uint16 seat, uint16 group, uint32 turn);
    event Lapsed(uint32 indexed task, uint16 seat);
    event Stalled(uint32 indexed task, uint16 group, uint40 time);
    event Recalled(uint32 indexed task, uint16 group);
    event Appealed(uint32 indexed task, uint16 seat, bytes32 update);
    event Moved(uint32 indexed task, uint16 seat, uint16 group);
    event Merged(uint32 indexed task, uint16 group, uint16 into);

    error NoSuchGroup();
    error WrongTurn();
    error SubmissionPending();
    error NotAMember();

    function addGroup(uint32 task, int32 x, int32 y) external returns (uint16 id) {
        Run storage run = runForRelease(task);
        id = ++run.counters.groups;
        StoredGroup storage group = run.groups[id];
        (group.x, group.y) = (x, y);
        setLive(run, group, true);
        emit GroupFormed(task, id, x, y);
    }

    function addSeat(uint32 task, Seat calldata holder) external {
        Run storage run = runForRelease(task);
        StoredGroup storage group = existing(run, holder.group);
        uint16 seat = ++run.counters.seats;
        run.counters.present += 1;
        run.seats[seat].account = holder.account;
        Pass storage pass = passes[holder.account];
        (pass.task, pass.seat) = (task, seat);
        run.rows[seat - 1] = holder.rows;
        run.setStanding(seat, Standings.initial(holder.credit, holder.mayLead));
        enter(run, holder.group, seat);
        if (!run.counters.running) {
            uint256 weight = Formulas.memberWeight(run.rules.creditRule, holder.rows, holder.credit);
            setWeight(run, group, uint72(group.weight + weight));
        }
        emit Seated(task, seat, holder);
    }

    function start(uint32 task) external {
        Run storage run = runForRelease(task);
        run.counters.running = true;
        if (run.rules.timeLimit > 0) run.marks.endsAt = uint40(block.timestamp + run.rules.timeLimit);
        emit Started(task, uint40(block.timestamp));
        for (uint16 id; id < run.counters.groups;) {
            openTurn(task, run, ++id);
        }
    }

    /// Replaces a silent leader early, once most of the members who were last seen present have complained.
    /// Only those who have been in the group for the whole turn count, so nobody can drop in to depose its leader.
    function complain(uint32 task, uint16 seat, uint32 turn) external {
        Run storage run = runForSeat(task, seat);
        uint16 id = run.seats[seat].group;
        StoredGroup storage group = awaited(run, id, turn);
        require(seat != group.leader && run.seats[seat].arrivedIn != turn, NotAMember());
        once(run, keccak256(abi.encode(seat, id, turn)));
        recall(run, seat);
        emit Complained(task, seat, id, turn);
        uint256 witnesses = 0;
        uint256 complaints = 0;
        for (uint256 i; i < group.size; ++i) {
            uint16 member = group.members[i];
            if (member == group.leader || run.standing(member).away() || run.seats[member].arrivedIn == turn) continue;
            ++witnesses;
            if (run.done[keccak256(abi.encode(member, id, turn))]) ++complaints;
        }
        if (complaints > witnesses / 2) replaceLeader(task, run, id);
    }

    function expireTurn(uint32 task, uint16 id, uint32 turn) external {
        Run storage run = runForNode(task);
        require(block.timestamp >= awaited(run, id, turn).deadline, NotYetDue());
        replaceLeader(task, run, id);
    }

    /// A member that was left out names its update, which its group's next record must judge.
    function appeal(uint32 task, uint16 seat, bytes32 update) external {
        require(runForSeat(task, seat).seats[seat].group != 0, NotAMember());
        emit Appealed(task, seat, update);
    }

    /// Moves a node to another group, or out of the task with `to` = 0. Any node may move a revoked one out.
    function move(uint32 task, uint16 seat, uint16 to) external {
        Run storage run = runForNode(task);
        StoredSeat storage holder = run.seats[seat];
        require(holder.account == msg.sender || (to == 0 && !passes[holder.account].isNode), NotYourSeat());
        uint16 from = holder.group;
        require(from != to, AlreadyDone());
        if (to == 0) (holder.group, run.counters.present) = (0, run.counters.present - 1);
        else enter(run, to, seat);
        emit Moved(task, seat, to);
        if (from == 0) {
            run.counters.present += 1;
            return;
        }
        StoredGroup storage group = run.groups[from];
        uint256 place = 0;
        while (group.members[place] != seat) ++place;
        group.members[place] = group.members[--group.size];
        if (group.leader == seat) renameOnBench(run, from, 0);
        vacate(task, run, from, seat);
    }

    /// With nobody to elect, the turn is overdue at once.
    function openTurn(uint32 task, Run storage run, uint16 id) internal {
        StoredGroup storage group = run.groups[id];
        (uint16 leader, uint32 turn, uint32 base) = (elect(run, group), group.turn + 1, run.counters.head);
        uint40 deadline = uint40(block.timestamp + (leader == 0 ? 0 : run.rules.turnSeconds));
        (group.leader, group.turn, group.base, group.deadline) = (leader, turn, base, deadline);
        if (!renameOnBench(run, id, leader)) offerBench(run, id, leader);
        emit TurnOpened(task, id, turn, leader, base, uint40(block.timestamp));
    }

    /// Ends the turn of a leader that may lead no longer. A pending submission ends its turn anyway.
    function vacate(uint32 task, Run storage run, uint16 id, uint16 seat) internal {
        if (run.groups[id].leader == seat && !run.isPending(run.groups[id])) openTurn(task, run, id);
    }

    function lapse(uint32 task, Run storage run, uint16 seat) internal {
        run.setStanding(seat, run.standing(seat).lapsed());
        emit Lapsed(task, seat);
    }

    function setLive(Run storage run, StoredGroup storage group, bool live) internal {
        if (group.live == live) return;
        group.live = live;
        Counters storage totals = run.counters;
        totals.liveGroups = live ? totals.liveGroups + 1 : totals.liveGroups - 1;
        totals.liveWeight = live ? totals.liveWeight + group.weight : totals.liveWeight - group.weight;
        totals.liveVersions = live ? totals.liveVersions + group.versions : totals.liveVersions - group.versions;
    }

    /// For a live group only.
    function setWeight(Run storage run, StoredGroup storage group, uint72 weight) internal {
        run.counters.liveWeight = run.counters.liveWeight - group.weight + weight;
        group.weight = weight;
    }

    /// The group, if this turn is its present one and it has not submitted yet.
    function awaited(Run storage run, uint16 id, uint32 turn) internal view returns (StoredGroup storage group) {
        group = existing(run, id);
        require(group.turn == turn, WrongTurn());
        require(!run.isPending(group), SubmissionPending());
    }

    function enter(Run storage run, uint16 id, uint16 seat) private {
        StoredGroup storage group = existing(run, id);
        group.members[group.size++] = seat;
        (run.seats[seat].group, run.seats[seat].arrivedIn) = (id, group.turn);
        if (group.leader == seat) renameOnBench(run, id, seat);
    }

    function recall(Run storage run, uint16 seat) private {
        run.setStanding(seat, run.standing(seat).withAway(false));
    }

    function depose(uint32 task, Run storage run, uint16 id) internal {
        stall(task, run, id);
        lapse(task, run, run.groups[id].leader);
        openTurn(task, run, id);
    }

    function stall(uint32 task, Run storage run, uint16 id) private {
        setLive(run, run.groups[id], false);
        emit Stalled(task, id, uint40(block.timestamp));
    }

    function replaceLeader(uint32 task, Run storage run, uint16 id) private {
        StoredGroup storage group = run.groups[id];
        if (group.leader != 0) return depose(task, run, id);
        stall(task, run, id);
        uint16 nearest = nearestGroup(run, id);
        if (nearest != 0) return merge(task, run, id, nearest);
        // The last group has nowhere to go, so those who were away get another chance.
        if (++run.marks.discards >= MAX_DISCARDS) return finish(task, run, Ending.NoLeader);
        for (uint256 i; i < group.size; ++i) {
            recall(run, group.members[i]);
        }
        emit Recalled(task, id);
        openTurn(task, run, id);
    }

    function merge(uint32 task, Run storage run, uint16 id, uint16 into) private {
        StoredGroup storage group = run.groups[id];
        for (uint256 i; i < group.size; ++i) {
            enter(run, into, group.members[i]);
        }
        (group.size, group.merged) = (0, true);
        emit Merged(task, id, into);
    }

    /// Says who sits for a group, and returns whether the group is on the bench at all.
    function renameOnBench(Run storage run, uint16 id, uint16 leader) private returns (bool) {
        uint256 bench = run.bench;
        for (uint256 shift; shift < BENCH_BITS; shift += 32) {
            if (uint16(bench >> shift >> 16) != id) continue;
            if (uint16(bench >> shift) != leader) sit(run, shift, id, leader);
            return true;
        }
        return false;
    }

    /// Keeps the groups with the highest-credit leaders on the bench, at a cost that does not grow with their number.
    function offerBench(Run storage run, uint16 id, uint16 leader) private {
        (uint256 bench, uint256 weakest) = (run.bench, 0);
        uint256 least = type(uint256).max;
        for (uint256 shift; shift < BENCH_BITS; shift += 32) {
            uint256 credit = run.standing(uint16(bench >> shift)).credit();
            if (credit < least) (weakest, least) = (shift, credit);
        }
        if (run.standing(leader).credit() > least) sit(run, weakest, id, leader);
    }

    function sit(Run storage run, uint256 shift, uint256 id, uint256 leader) private {
        run.bench = (run.bench & ~(uint256(type(uint32).max) << shift)) | ((id << 16 | leader) << shift);
    }

    /// The member of the highest rank; of equals, the one with the lowest seat.
    function elect(Run storage run, StoredGroup storage group) private view returns (uint16 leader) {
        (uint256 size, uint256 best) = (group.size, 0);
        for (uint256 i; i < size; ++i) {
            uint16 seat = group.members[i];
            uint256 rank = run.standing(seat).rank();
            if (rank > best || (rank == best && seat < leader)) (leader, best) = (seat, rank);
        }
    }

    function nearestGroup(Run storage run, uint16 id) private view returns (uint16 nearest) {
        StoredGroup storage group = run.groups[id];
        int256 least = type(int256).max;
        for (uint16 other; other < run.counters.groups;) {
            StoredGroup storage candidate = run.groups[++other];
            if (other == id || candidate.merged) continue;
            (int256 dx, int256 dy) = (int256(candidate.x) - group.x, int256(candidate.y) - group.y);
            if (dx * dx + dy * dy < least) (nearest, least) = (other, dx * dx + dy * dy);
        }
    }

    function existing(Run storage run, uint16 id) private view returns (StoredGroup storage group) {
        group = run.groups[id];
        require(id != 0 && id <= run.counters.groups && !group.merged, NoSuchGroup());
    }
}
