// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.30;

import {Formulas} from "./Formulas.sol";
import {Runs} from "./Runs.sol";
import {ONE, Ending, NotYetDue, Seat} from "./Types.sol";

/// Who is in which group, and who leads it. Silence can cost a node its office, but never its credit.
abstract contract Groups is Runs {
    /// After this many lapses a node leads only if nobody else can.
    uint8 internal constant UNRELIABLE_LAPSES = 2;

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
        id = ++run.totals.groups;
        Group storage group = run.groups[id];
        (group.x, group.y) = (x, y);
        setLive(run, group, true);
        emit GroupFormed(task, id, x, y);
    }

    function addSeat(uint32 task, Seat calldata holder) external {
        Run storage run = runForRelease(task);
        Group storage group = existing(run, holder.group);
        uint16 seat = ++run.totals.seats;
        run.totals.present += 1;
        run.seats[seat] = holder;
        enter(run, group, seat);
        if (!run.progress.running) {
            setWeight(
                run, group, group.weight + Formulas.memberWeight(run.rules.creditRule, holder.rows, holder.credit)
            );
        }
        emit Seated(task, seat, holder);
    }

    function start(uint32 task) external {
        Run storage run = runForRelease(task);
        run.progress.running = true;
        if (run.rules.timeLimit > 0) run.progress.endsAt = uint40(block.timestamp + run.rules.timeLimit);
        emit Started(task, uint40(block.timestamp));
        for (uint16 id; id < run.totals.groups;) {
            openTurn(task, run, ++id);
        }
    }

    /// Replaces a silent leader early, once most of the members who were last seen present have complained.
    /// Only those who have been in the group for the whole turn count, so nobody can drop in to depose its leader.
    function complain(uint32 task, uint16 seat, uint32 turn) external {
        Run storage run = runForSeat(task, seat);
        uint16 id = run.seats[seat].group;
        Group storage group = awaited(run, id, turn);
        require(seat != group.leader && run.arrivedIn[seat] != turn, NotAMember());
        once(run, keccak256(abi.encode(seat, id, turn)));
        run.seats[seat].away = false;
        emit Complained(task, seat, id, turn);
        uint256 witnesses = 0;
        uint256 complaints = 0;
        for (uint256 i; i < group.members.length; ++i) {
            uint16 member = group.members[i];
            if (member == group.leader || run.seats[member].away || run.arrivedIn[member] == turn) continue;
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
        Seat storage holder = run.seats[seat];
        require(holder.account == msg.sender || (to == 0 && !consortium.isNode(holder.account)), NotYourSeat());
        uint16 from = holder.group;
        require(from != to, AlreadyDone());
        holder.group = to;
        if (to == 0) run.totals.present -= 1;
        else enter(run, existing(run, to), seat);
        emit Moved(task, seat, to);
        if (from == 0) {
            run.totals.present += 1;
            return;
        }
        uint16[] storage members = run.groups[from].members;
        uint256 place = 0;
        while (members[place] != seat) ++place;
        members[place] = members[members.length - 1];
        members.pop();
        vacate(task, run, from, seat);
    }

    /// Elects the member with the most credit. With nobody to elect, the turn is overdue at once.
    function openTurn(uint32 task, Run storage run, uint16 id) internal {
        Group storage group = run.groups[id];
        uint16 leader = 0;
        uint256 best = 0;
        for (uint256 i; i < group.members.length; ++i) {
            uint16 seat = group.members[i];
            Seat storage holder = run.seats[seat];
            if (!holder.mayLead || holder.away) continue;
            uint256 standing = holder.credit + (holder.lapses < UNRELIABLE_LAPSES ? ONE : 0);
            if (standing > best || (standing == best && seat < leader)) (leader, best) = (seat, standing);
        }
        group.leader = leader;
        group.turn += 1;
        group.base = run.progress.head;
        group.deadline = uint40(block.timestamp + (leader == 0 ? 0 : run.rules.turnSeconds));
        offerBench(run, id);
        emit TurnOpened(task, id, group.turn, leader, group.base, uint40(block.timestamp));
    }

    /// Ends the turn of a leader that may lead no longer. A pending submission ends its turn anyway.
    function vacate(uint32 task, Run storage run, uint16 id, uint16 seat) internal {
        if (run.groups[id].leader == seat && run.groups[id].submission == 0) openTurn(task, run, id);
    }

    function lapse(uint32 task, Run storage run, uint16 seat) internal {
        Seat storage holder = run.seats[seat];
        holder.away = true;
        if (holder.lapses < UNRELIABLE_LAPSES) holder.lapses += 1;
        emit Lapsed(task, seat);
    }

    function setLive(Run storage run, Group storage group, bool live) internal {
        if (group.live == live) return;
        group.live = live;
        Totals storage totals = run.totals;
        totals.liveGroups = live ? totals.liveGroups + 1 : totals.liveGroups - 1;
        totals.liveWeight = live ? totals.liveWeight + group.weight : totals.liveWeight - group.weight;
        totals.liveVersions = live ? totals.liveVersions + group.versions : totals.liveVersions - group.versions;
    }

    /// For a live group only.
    function setWeight(Run storage run, Group storage group, uint96 weight) internal {
        run.totals.liveWeight = run.totals.liveWeight - group.weight + weight;
        group.weight = weight;
    }

    /// The group, if this turn is its present one and it has not submitted yet.
    function awaited(Run storage run, uint16 id, uint32 turn) internal view returns (Group storage group) {
        group = existing(run, id);
        require(group.turn == turn, WrongTurn());
        require(group.submission == 0, SubmissionPending());
    }

    function enter(Run storage run, Group storage group, uint16 seat) private {
        group.members.push(seat);
        run.arrivedIn[seat] = group.turn;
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
            run.seats[group.members[i]].group = into;
            enter(run, run.groups[into], group.members[i]);
        }
        delete group.members;
        group.merged = true;
        emit Merged(task, id, into);
    }

    /// Keeps the groups with the highest-credit leaders on the bench, at a cost that does not grow with their number.
    function offerBench(Run storage run, uint16 id) private {
        uint256 weakest = 0;
        uint256 least = type(uint256).max;
        for (uint256 i; i < MAX_COMMITTEE; ++i) {
            uint16 sitting = run.bench[i];
            if (sitting == id) return;
            uint256 credit = sitting == 0 ? 0 : leaderCredit(run, sitting);
            if (credit < least) (weakest, least) = (i, credit);
        }
        if (leaderCredit(run, id) > least) run.bench[weakest] = id;
    }

    function leaderCredit(Run storage run, uint16 id) private view returns (uint256) {
        return run.seats[run.groups[id].leader].credit;
    }

    function nearestGroup(Run storage run, uint16 id) private view returns (uint16 nearest) {
        Group storage group = run.groups[id];
        int256 least = type(int256).max;
        for (uint16 other; other < run.totals.groups;) {
            Group storage candidate = run.groups[++other];
            if (other == id || candidate.merged) continue;
            int256 distance = (int256(candidate.x) - group.x) ** 2 + (int256(candidate.y) - group.y) ** 2;
            if (distance < least) (nearest, least) = (other, distance);
        }
    }

    function existing(Run storage run, uint16 id) private view returns (Group storage group) {
        group = run.groups[id];
        require(id != 0 && id <= run.totals.groups && !group.merged, NoSuchGroup());
    }
}
