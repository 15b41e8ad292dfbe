// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.30;

import {Formulas} from "./Formulas.sol";
import {Polls} from "./Polls.sol";
import {Group, Organisation, Phase, Run, Seat, Totals} from "./Storage.sol";
import {Ending, MAX_KEYS, ONE, NotYetDue, TextTooLong} from "./Types.sol";

/// Who is in which group, and who leads it. Silence can cost a node its office, but never its credit.
abstract contract Groups is Polls {
    uint8 private constant UNRELIABLE_LAPSES = 2;

    event GroupFormed(uint32 indexed task, uint16 group, int32 x, int32 y, uint16 leader);
    event Seated(
        uint32 indexed task, uint16 seat, address account, uint16 organisation, uint32 rows, uint16 group, bool mayLead
    );
    event TurnOpened(uint32 indexed task, uint16 group, uint32 turn, uint16 leader, uint32 base, uint40 time);
    event Complained(uint32 indexed task, uint16 seat, uint16 group, uint32 turn);
    event Lapsed(uint32 indexed task, uint16 seat);
    event Stalled(uint32 indexed task, uint16 group, uint40 time);
    event Recalled(uint32 indexed task, uint16 group);
    event Appealed(uint32 indexed task, uint16 seat, bytes32 update);
    event Moved(uint32 indexed task, uint16 seat, uint16 group);
    event Merged(uint32 indexed task, uint16 group, uint16 into);
    event Rekeyed(uint32 indexed task, uint16 seat, bytes bundle);
    event Penalised(uint32 indexed task, uint16 seat, uint24 credit);

    error NoSuchGroup();
    error WrongTurn();
    error SubmissionPending();

    /// `leader` leads first, since all seats start with the same credit.
    function addGroup(uint32 task, int32 x, int32 y, uint16 leader) external returns (uint16 id) {
        Run storage run = runForRelease(task);
        id = ++run.totals.groups;
        Group storage group = run.groups[id];
        (group.x, group.y, group.leader) = (x, y, leader);
        setLive(run, group, true);
        emit GroupFormed(task, id, x, y, leader);
    }

    /// The account's organisation is fixed here, whatever the administrator later says of it.
    function addSeat(uint32 task, address account, uint32 rows, uint16 id) external {
        Run storage run = runForRelease(task);
        uint16 number = ++run.totals.seats;
        Seat storage seat = run.seats[number];
        (seat.account, seat.rows, seat.credit) = (account, rows, Formulas.FIRST_CREDIT);
        seat.mayLead = consortium.isReachable(account);
        seat.organisation = organisationNumber(run, consortium.organisationOf(account));
        Organisation storage organisation = run.organisations[seat.organisation];
        (seat.colleague, organisation.lastSeat) = (organisation.lastSeat, number);
        enter(run, id, number);
        if (run.progress.phase == Phase.Forming) {
            setWeight(run, run.groups[id], run.groups[id].weight + weightOf(run, seat));
        }
        emit Seated(task, number, account, seat.organisation, rows, id, seat.mayLead);
        notePresence(task, run, seat.organisation, true);
    }

    function reseat(uint32 task, uint16 seat, uint16 id) external {
        Run storage run = runForRelease(task);
        require(run.seats[seat].group == 0, AlreadyDone());
        enter(run, id, seat);
        emit Moved(task, seat, id);
        notePresence(task, run, run.seats[seat].organisation, true);
    }

    /// Replaces a silent leader early, once most of the organisations last seen in its group have complained.
    /// Only members who have been in the group for the whole turn count, so nobody can drop in to depose its leader.
    function complain(uint32 task, uint16 number, uint32 turn) external {
        Run storage run = runningRun(task);
        Seat storage seat = ownSeat(run, number);
        uint16 id = seat.group;
        Group storage group = awaited(run, id, turn);
        require(number != group.leader && seat.arrivedIn != turn, NotAMember());
        require(run.complaints[number][id] != turn, AlreadyDone());
        run.complaints[number][id] = turn;
        seat.away = false;
        emit Complained(task, number, id, turn);
        if (isDenounced(run, id)) replaceLeader(task, run, id);
    }

    function expireTurn(uint32 task, uint16 id, uint32 turn) external {
        Run storage run = runningRun(task);
        require(block.timestamp >= awaited(run, id, turn).deadline, NotYetDue());
        replaceLeader(task, run, id);
    }

    /// A member that was left out names its update, which its group's next record must judge.
    function appeal(uint32 task, uint16 seat, bytes32 update) external {
        ownSeat(runningRun(task), seat);
        emit Appealed(task, seat, update);
    }

    /// Hands out a new key after a departure. Each holder can tell whether the bundle serves all the others.
    function rekey(uint32 task, uint16 seat, bytes calldata bundle) external {
        ownSeat(liveRun(task), seat);
        require(bundle.length <= MAX_KEYS, TextTooLong());
        emit Rekeyed(task, seat, bundle);
    }

    /// Moves a node to another group, or out of the task with `to` = 0. Any node may move a revoked one out.
    /// Only the publisher can bring a node back. A leader that walks out on its turn lapses, or two could hand the
    /// office to each other for ever.
    function move(uint32 task, uint16 number, uint16 to) external {
        Run storage run = liveRun(task);
        Seat storage seat = run.seats[number];
        require(seat.account == msg.sender || (to == 0 && !nodes[seat.account]), NotYourSeat());
        uint16 from = seat.group;
        require(from != 0, NotAMember());
        require(from != to, AlreadyDone());
        remove(run.groups[from].members, number);
        if (to == 0) seat.group = 0;
        else enter(run, to, number);
        emit Moved(task, number, to);
        if (to == 0) notePresence(task, run, seat.organisation, false);
        else if (isAwaited(run.groups[from], number)) lapse(task, run, number);
        vacate(task, run, from, number);
    }

    /// With nobody to elect, the turn is overdue at once.
    function openTurn(uint32 task, Run storage run, uint16 id) internal {
        Group storage group = run.groups[id];
        uint16 leader = elect(run, group);
        (group.leader, group.turn, group.base) = (leader, group.turn + 1, run.progress.head);
        group.deadline = uint40(block.timestamp + (leader == 0 ? 0 : run.rules.turnSeconds));
        emit TurnOpened(task, id, group.turn, leader, group.base, uint40(block.timestamp));
    }

    function lapse(uint32 task, Run storage run, uint16 number) internal {
        Seat storage seat = run.seats[number];
        seat.away = true;
        if (seat.lapses < UNRELIABLE_LAPSES) seat.lapses += 1;
        emit Lapsed(task, number);
    }

    /// The seat keeps a quarter of its credit, and never leads this task again.
    function penalise(uint32 task, Run storage run, uint16 number) internal {
        Seat storage seat = run.seats[number];
        (seat.credit, seat.mayLead, seat.penalised) = (Formulas.penalised(seat.credit), false, true);
        run.organisations[seat.organisation].doubted = true;
        emit Penalised(task, number, seat.credit);
        vacate(task, run, seat.group, number);
    }

    function setLive(Run storage run, Group storage group, bool live) internal {
        if (group.live == live) return;
        group.live = live;
        Totals storage totals = run.totals;
        totals.liveGroups = live ? totals.liveGroups + 1 : totals.liveGroups - 1;
        totals.liveWeight = live ? totals.liveWeight + group.weight : totals.liveWeight - group.weight;
        totals.liveVersions = live ? totals.liveVersions + group.versions : totals.liveVersions - group.versions;
    }

    function setWeight(Run storage run, Group storage group, uint96 weight) internal {
        if (group.live) run.totals.liveWeight = run.totals.liveWeight - group.weight + weight;
        group.weight = weight;
    }

    function weightOf(Run storage run, Seat storage seat) internal view returns (uint96) {
        return Formulas.memberWeight(run.rules.creditRule, seat.rows, seat.credit);
    }

    /// The group, if this turn is its present one and it has not submitted yet.
    function awaited(Run storage run, uint16 id, uint32 turn) internal view returns (Group storage group) {
        group = existing(run, id);
        require(group.turn == turn, WrongTurn());
        require(group.submission == 0, SubmissionPending());
    }

    function organisationNumber(Run storage run, bytes32 id) private returns (uint16) {
        if (run.organisationNumbers[id] == 0) run.organisationNumbers[id] = ++run.totals.organisations;
        return run.organisationNumbers[id];
    }

    function enter(Run storage run, uint16 id, uint16 seat) private {
        Group storage group = existing(run, id);
        group.members.push(seat);
        (run.seats[seat].group, run.seats[seat].arrivedIn) = (id, group.turn);
    }

    /// Ends the turn of a leader that may lead no longer. A pending submission ends its turn anyway.
    function vacate(uint32 task, Run storage run, uint16 id, uint16 seat) private {
        if (isAwaited(run.groups[id], seat)) openTurn(task, run, id);
    }

    function isAwaited(Group storage group, uint16 seat) private view returns (bool) {
        return group.leader == seat && group.submission == 0;
    }

    function replaceLeader(uint32 task, Run storage run, uint16 id) private {
        Group storage group = run.groups[id];
        setLive(run, group, false);
        emit Stalled(task, id, uint40(block.timestamp));
        if (group.leader != 0) {
            lapse(task, run, group.leader);
            return openTurn(task, run, id);
        }
        uint16 nearest = nearestGroup(run, id);
        if (nearest != 0) return merge(task, run, id, nearest);
        // The last group has nowhere to go, so those who were away get another chance.
        if (++run.progress.discards >= MAX_DISCARDS) return finish(task, run, Ending.NoLeader);
        for (uint256 i; i < group.members.length; ++i) {
            run.seats[group.members[i]].away = false;
        }
        emit Recalled(task, id);
        openTurn(task, run, id);
    }

    function merge(uint32 task, Run storage run, uint16 id, uint16 into) private {
        Group storage group = run.groups[id];
        for (uint256 i; i < group.members.length; ++i) {
            enter(run, into, group.members[i]);
        }
        delete group.members;
        group.merged = true;
        run.totals.mergedGroups += 1;
        emit Merged(task, id, into);
    }

    function isDenounced(Run storage run, uint16 id) private view returns (bool) {
        Group storage group = run.groups[id];
        bool[] memory isWitness = new bool[](uint256(run.totals.organisations) + 1);
        bool[] memory hasComplained = new bool[](isWitness.length);
        uint256 witnesses = 0;
        uint256 complaints = 0;
        for (uint256 i; i < group.members.length; ++i) {
            uint16 number = group.members[i];
            Seat storage seat = run.seats[number];
            if (number == group.leader || seat.away || seat.arrivedIn == group.turn) continue;
            uint16 organisation = seat.organisation;
            if (!isWitness[organisation]) (isWitness[organisation], witnesses) = (true, witnesses + 1);
            if (run.complaints[number][id] != group.turn || hasComplained[organisation]) continue;
            (hasComplained[organisation], complaints) = (true, complaints + 1);
        }
        return 2 * complaints > witnesses;
    }

    /// The member with the most credit; of equals, the one in office, and then the lowest seat. After two lapses a
    /// node leads only if nobody else can.
    function elect(Run storage run, Group storage group) private view returns (uint16 leader) {
        uint256 best = 0;
        for (uint256 i; i < group.members.length; ++i) {
            uint16 number = group.members[i];
            Seat storage seat = run.seats[number];
            if (seat.away || !seat.mayLead) continue;
            uint256 rank = 2 * (seat.credit + (seat.lapses < UNRELIABLE_LAPSES ? ONE : 0));
            if (number == group.leader) rank += 1;
            if (rank > best || (rank == best && number < leader)) (leader, best) = (number, rank);
        }
    }

    function nearestGroup(Run storage run, uint16 id) private view returns (uint16 nearest) {
        Group storage group = run.groups[id];
        int256 least = type(int256).max;
        for (uint16 other; other < run.totals.groups;) {
            Group storage candidate = run.groups[++other];
            if (other == id || candidate.merged) continue;
            (int256 dx, int256 dy) = (int256(candidate.x) - group.x, int256(candidate.y) - group.y);
            if (dx * dx + dy * dy < least) (nearest, least) = (other, dx * dx + dy * dy);
        }
    }

    function existing(Run storage run, uint16 id) private view returns (Group storage group) {
        group = run.groups[id];
        require(id != 0 && id <= run.totals.groups && !group.merged, NoSuchGroup());
    }
}
