// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.30;

import {IConsortium, IGlobalAggregation, ITaskRelease} from "./Interfaces.sol";
import {CreditRule, Ending, Model, Rules, Seat, State} from "./Types.sol";
import {FORMAT_VERSION, NotContract, NotNode, NotRunning, NotYetDue} from "./Types.sol";

/// What `GlobalAggregation` stores for each task, how it is read, and how a task ends.
abstract contract Runs is IGlobalAggregation {
    uint16 public constant FORMAT = FORMAT_VERSION;
    uint8 public constant MAX_DISCARDS = 10;
    uint256 internal constant MAX_COMMITTEE = 7;

    /// A turn lasts from a leader's election to the outcome of its submission, or to its lapse.
    struct Group {
        uint16 leader;
        uint32 turn;
        uint32 base;
        uint40 deadline;
        uint32 submission; // zero unless one is pending
        uint16 nextInQueue;
        uint32 versions; // its accepted submissions that counted toward a round
        bool live;
        bool merged;
        uint96 weight;
        uint96 offeredWeight;
        int32 x;
        int32 y;
        uint16[] members;
        bytes judgements;
    }

    struct Progress {
        bool running;
        uint32 head;
        uint32 counted; // accepted and refused submissions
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

    /// The vote on the submission at the front of the queue. `voted` has one bit for each committee member.
    struct Poll {
        uint32 submission;
        uint40 deadline;
        uint24 alpha;
        uint8 size;
        uint8 voted;
        uint16 cast;
        uint16 top;
        bool plenary;
    }

    struct Run {
        Rules rules;
        Progress progress;
        Totals totals;
        Poll poll;
        uint16[MAX_COMMITTEE] committee;
        uint16[MAX_COMMITTEE] bench; // the groups whose leaders sit on the next committee
        uint16 lastDiscarded; // the group behind the latest discard
        mapping(uint16 seat => Seat) seats;
        mapping(uint16 seat => uint32 turn) arrivedIn;
        mapping(uint16 group => Group) groups;
        mapping(uint32 version => Model) versions;
        mapping(bytes32 act => bool) done;
    }

    IConsortium public immutable consortium;
    ITaskRelease public immutable release;
    mapping(uint32 task => Run) internal runs;

    error NotYourSeat();
    error AlreadyDone();

    constructor(IConsortium consortium_, ITaskRelease release_) {
        consortium = consortium_;
        release = release_;
    }

    function prepare(uint32 task, Rules calldata rules, Model calldata initial) external {
        Run storage run = runForRelease(task);
        run.rules = rules;
        run.versions[0] = initial;
    }

    function halt(uint32 task) external {
        runForRelease(task).progress.running = false;
    }

    function expireTask(uint32 task) external {
        Run storage run = runForNode(task);
        require(isOutOfTime(run), NotYetDue());
        finish(task, run, Ending.TimeLimit);
    }

    function progressOf(uint32 task) external view returns (Progress memory) {
        return runs[task].progress;
    }

    function versionAt(uint32 task, uint32 version) external view returns (Model memory) {
        return runs[task].versions[version];
    }

    /// Every seat with its credit; seat 1 comes first.
    function seatsOf(uint32 task) external view returns (Seat[] memory seats) {
        seats = new Seat[](runs[task].totals.seats);
        for (uint16 i; i < seats.length; ++i) {
            seats[i] = runs[task].seats[i + 1];
        }
    }

    function leaderOf(uint32 task, uint16 group) external view returns (uint16) {
        return runs[task].groups[group].leader;
    }

    function groupAt(uint32 task, uint16 group) external view returns (Group memory) {
        return runs[task].groups[group];
    }

    function totalsOf(uint32 task) external view returns (Totals memory) {
        return runs[task].totals;
    }

    function pollOf(uint32 task) external view returns (Poll memory, uint16[MAX_COMMITTEE] memory committee) {
        return (runs[task].poll, runs[task].committee);
    }

    /// Zero where credit says nothing about conduct: before the first version, and under the other credit rules.
    function earnedCredit(uint32 task, uint16 seat) external view returns (uint256) {
        Run storage run = runs[task];
        return run.rules.creditRule == CreditRule.Verdicts && run.progress.head > 0 ? run.seats[seat].credit : 0;
    }

    function finish(uint32 task, Run storage run, Ending ending) internal {
        if (ending <= Ending.TimeLimit && run.progress.best == 0) ending = Ending.NothingAccepted;
        run.progress.running = false;
        release.conclude(task, ending <= Ending.TimeLimit ? State.Finished : State.Failed, ending);
    }

    function once(Run storage run, bytes32 act) internal {
        require(!run.done[act], AlreadyDone());
        run.done[act] = true;
    }

    function isOutOfTime(Run storage run) internal view returns (bool) {
        return run.progress.endsAt != 0 && block.timestamp >= run.progress.endsAt;
    }

    function runForRelease(uint32 task) internal view returns (Run storage) {
        require(msg.sender == address(release), NotContract());
        return runs[task];
    }

    function runForNode(uint32 task) internal view returns (Run storage run) {
        require(consortium.isNode(msg.sender), NotNode());
        run = runs[task];
        require(run.progress.running, NotRunning());
    }

    function runForSeat(uint32 task, uint16 seat) internal view returns (Run storage run) {
        run = runForNode(task);
        require(run.seats[seat].account == msg.sender, NotYourSeat());
    }
}
