// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.30;

import {IConsortium, IGlobalAggregation, ITaskRelease} from "./Interfaces.sol";
import {Standing} from "./Standing.sol";
import {MAX_COMMITTEE, Counters, Marks, Pass, Run, StoredGroup} from "./Storage.sol";
import {CreditRule, Ending, Model, Rules, Seat, State} from "./Types.sol";
import {FORMAT_VERSION, NotContract, NotNode, NotRunning, NotYetDue} from "./Types.sol";

/// How a running task is read, who may act on it, and how it ends. Storage.sol explains the views' fields.
abstract contract Runs is IGlobalAggregation {
    uint16 public constant FORMAT = FORMAT_VERSION;
    uint8 public constant MAX_DISCARDS = 10;

    struct Group {
        uint16 leader;
        uint32 turn;
        uint32 base;
        uint40 deadline;
        uint32 submission; // zero unless one is pending
        uint16 nextInQueue;
        uint32 versions;
        bool live;
        bool merged;
        uint96 weight;
        uint96 offeredWeight;
        int32 x;
        int32 y;
        uint16[] members;
    }

    struct Progress {
        bool running;
        uint32 head;
        uint32 counted;
        uint32 best;
        int56 bestScore;
        uint32 improvedAt;
        uint8 discards;
        uint40 endsAt;
    }

    struct Totals {
        uint96 liveWeight;
        uint32 liveVersions;
        uint16 liveGroups;
        uint16 groups;
        uint16 seats;
        uint16 present;
        uint32 submissions;
        uint16 front;
        uint16 back;
    }

    struct Poll {
        uint32 submission; // zero unless a vote is open
        uint40 deadline;
        uint24 alpha;
        uint8 size;
        uint8 voted;
        uint16 cast;
        uint16 top;
        bool plenary;
    }

    IConsortium public immutable consortium;
    ITaskRelease public immutable release;
    // slither-disable-next-line uninitialized-state
    mapping(uint32 task => Run) internal runs;
    mapping(address account => Pass) internal passes;

    error NotYourSeat();
    error AlreadyDone();

    constructor(IConsortium consortium_, ITaskRelease release_) {
        consortium = consortium_;
        release = release_;
    }

    function noteRole(address account, bool isNode) external {
        require(msg.sender == address(consortium), NotContract());
        passes[account].isNode = isNode;
    }

    function prepare(uint32 task, Rules calldata rules, Model calldata initial) external {
        Run storage run = runForRelease(task);
        run.rules = rules;
        run.counters.creditRule = rules.creditRule;
        run.best = initial;
    }

    function halt(uint32 task) external {
        stop(runForRelease(task));
    }

    function expireTask(uint32 task) external {
        Run storage run = runForNode(task);
        require(isOutOfTime(run), NotYetDue());
        finish(task, run, Ending.TimeLimit);
    }

    function progressOf(uint32 task) external view returns (Progress memory) {
        (Counters storage counters, Marks storage marks) = (runs[task].counters, runs[task].marks);
        return Progress({
            running: counters.running,
            head: counters.head,
            counted: counters.counted,
            best: marks.best,
            bestScore: marks.bestScore,
            improvedAt: marks.improvedAt,
            discards: marks.discards,
            endsAt: marks.endsAt
        });
    }

    /// The model of the best version so far, which at first is version 0. For any other it is empty: see `Accepted`.
    function versionAt(uint32 task, uint32 version) external view returns (Model memory) {
        if (version == runs[task].marks.best) return runs[task].best;
        return Model({cid: 0, digest: 0});
    }

    /// Every seat with its credit; seat 1 comes first.
    function seatsOf(uint32 task) external view returns (Seat[] memory seats) {
        Run storage run = runs[task];
        seats = new Seat[](run.counters.seats);
        for (uint16 i; i < seats.length; ++i) {
            (Seat memory seat, Standing standing) = (seats[i], run.standing(i + 1));
            (seat.account, seat.group) = (run.seats[i + 1].account, run.seats[i + 1].group);
            (seat.rows, seat.credit) = (run.rows[i], standing.credit());
            (seat.lapses, seat.away, seat.mayLead) = (standing.lapses(), standing.away(), standing.mayLead());
        }
    }

    function leaderOf(uint32 task, uint16 group) external view returns (uint16) {
        return runs[task].groups[group].leader;
    }

    function groupAt(uint32 task, uint16 group) external view returns (Group memory) {
        StoredGroup storage stored = runs[task].groups[group];
        // slither-disable-next-line uninitialized-local
        Group memory shown;
        (shown.leader, shown.turn, shown.base) = (stored.leader, stored.turn, stored.base);
        (shown.deadline, shown.versions, shown.weight) = (stored.deadline, stored.versions, stored.weight);
        (shown.live, shown.merged) = (stored.live, stored.merged);
        (shown.x, shown.y, shown.offeredWeight) = (stored.x, stored.y, stored.offeredWeight);
        if (runs[task].isPending(stored)) {
            (shown.submission, shown.nextInQueue) = (stored.submission, stored.nextInQueue);
        }
        shown.members = new uint16[](stored.size);
        for (uint256 i; i < shown.members.length; ++i) {
            shown.members[i] = stored.members[i];
        }
        return shown;
    }

    function totalsOf(uint32 task) external view returns (Totals memory) {
        Run storage run = runs[task];
        return Totals({
            liveWeight: run.counters.liveWeight,
            liveVersions: run.counters.liveVersions,
            liveGroups: run.counters.liveGroups,
            groups: run.counters.groups,
            seats: run.counters.seats,
            present: run.counters.present,
            submissions: run.submissions(),
            front: run.queue.front,
            back: run.queue.back
        });
    }

    function pollOf(uint32 task) external view returns (Poll memory, uint16[MAX_COMMITTEE] memory committee) {
        Run storage run = runs[task];
        Poll memory poll = Poll({
            submission: run.queue.front == 0 ? 0 : run.queue.decided + 1,
            deadline: run.queue.deadline,
            alpha: run.queue.alpha,
            size: run.queue.size,
            voted: 0,
            cast: 0,
            top: 0,
            plenary: run.queue.plenary
        });
        if (poll.submission != 0 && run.votes.areOn(poll.submission)) {
            (poll.voted, poll.cast, poll.top) = (run.votes.voted(), run.votes.cast(), run.votes.top());
        }
        return (poll, run.committee());
    }

    /// Zero where credit says nothing about conduct: before the first version, and under the other credit rules.
    function earnedCredit(uint32 task, uint16 seat) external view returns (uint256) {
        Run storage run = runs[task];
        return run.rules.creditRule == CreditRule.Verdicts && run.counters.head > 0 ? run.standing(seat).credit() : 0;
    }

    function finish(uint32 task, Run storage run, Ending ending) internal {
        if (ending <= Ending.TimeLimit && run.marks.best == 0) ending = Ending.NothingAccepted;
        stop(run);
        release.conclude(task, ending <= Ending.TimeLimit ? State.Finished : State.Failed, ending);
    }

    function once(Run storage run, bytes32 act) internal {
        require(!run.done[act], AlreadyDone());
        run.done[act] = true;
    }

    function isOutOfTime(Run storage run) internal view returns (bool) {
        return run.marks.endsAt != 0 && block.timestamp >= run.marks.endsAt;
    }

    function runForRelease(uint32 task) internal view returns (Run storage) {
        require(msg.sender == address(release), NotContract());
        return runs[task];
    }

    function runForNode(uint32 task) internal view returns (Run storage run) {
        run = anyRunForNode(task);
        require(run.counters.running, NotRunning());
    }

    function anyRunForNode(uint32 task) internal view returns (Run storage) {
        require(passes[msg.sender].isNode, NotNode());
        return runs[task];
    }

    function runForSeat(uint32 task, uint16 seat) internal view returns (Run storage run) {
        run = runForNode(task);
        require(holds(task, run, seat), NotYourSeat());
    }

    /// Whether the seat is the caller's.
    function holds(uint32 task, Run storage run, uint16 seat) internal view returns (bool) {
        Pass storage pass = passes[msg.sender];
        return (pass.task == task && pass.seat == seat) || run.seats[seat].account == msg.sender;
    }

    /// Closes the vote too, so that an open vote implies a running task.
    function stop(Run storage run) private {
        run.counters.running = false;
        run.queue.front = 0;
    }
}
