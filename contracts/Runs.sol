// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.30;

import {IConsortium, IGlobalAggregation, ITaskRelease} from "./Interfaces.sol";
import {Phase, Progress, Run, Seat, Subject} from "./Storage.sol";
import {CreditRule, Ending, Model, Rules, State} from "./Types.sol";
import {FORMAT_VERSION, NotContract, NotNode, NotRunning} from "./Types.sol";

/// How a running task is read, who may act on it, and how it ends.
abstract contract Runs is IGlobalAggregation {
    uint16 public constant FORMAT = FORMAT_VERSION;
    uint8 internal constant MAX_DISCARDS = 10;

    IConsortium public immutable consortium;
    ITaskRelease public immutable release;
    // slither-disable-next-line uninitialized-state
    mapping(uint32 task => Run) internal runs;
    mapping(address account => bool) internal nodes;

    error NotYourSeat();
    error NotAMember();
    error AlreadyDone();

    constructor(IConsortium consortium_, ITaskRelease release_) {
        consortium = consortium_;
        release = release_;
    }

    /// `Consortium` passes on every change of role, so that a vote need not ask it.
    function noteRole(address account, bool isNode) external {
        require(msg.sender == address(consortium), NotContract());
        nodes[account] = isNode;
    }

    /// The initial model is a candidate for the result like any other.
    function prepare(uint32 task, Rules calldata rules, Model calldata initial, int56 score, bytes32 seed) external {
        Run storage run = runForRelease(task);
        run.rules = rules;
        run.versions[0] = initial;
        run.progress.bestScore = score;
        run.seed = seed;
    }

    function halt(uint32 task) external {
        stop(runForRelease(task));
    }

    function progressOf(uint32 task) external view returns (Progress memory) {
        return runs[task].progress;
    }

    /// Empty beyond the head.
    function versionAt(uint32 task, uint32 version) external view returns (Model memory model) {
        if (version <= runs[task].progress.head) model = runs[task].versions[version];
    }

    function seatAt(uint32 task, uint16 seat) external view returns (Seat memory) {
        return runs[task].seats[seat];
    }

    /// Zero where credit says nothing about conduct: before the first version, and under the other credit rules.
    function earnedCredit(uint32 task, uint16 seat) external view returns (uint256) {
        Run storage run = runs[task];
        return run.rules.creditRule == CreditRule.Verdicts && run.progress.head > 0 ? run.seats[seat].credit : 0;
    }

    function finish(uint32 task, Run storage run, Ending ending) internal {
        if (ending <= Ending.TimeLimit && run.progress.head == 0) ending = Ending.NothingAccepted;
        stop(run);
        release.conclude(task, ending <= Ending.TimeLimit ? State.Finished : State.Failed, ending);
    }

    function stopRule(Run storage run) internal view returns (Ending) {
        (Progress storage progress, Rules storage rules) = (run.progress, run.rules);
        if (progress.head > 0 && progress.bestScore >= rules.target) return Ending.TargetScore;
        if (progress.rounds >= rules.rounds) return Ending.Rounds;
        if (rules.patience > 0 && progress.rounds >= progress.improvedIn + rules.patience) return Ending.Patience;
        if (progress.endsAt != 0 && block.timestamp >= progress.endsAt) return Ending.TimeLimit;
        return progress.discards >= MAX_DISCARDS ? Ending.Discards : Ending.None;
    }

    function runForRelease(uint32 task) internal view returns (Run storage) {
        require(msg.sender == address(release), NotContract());
        return runs[task];
    }

    /// A task that is running or closing.
    function liveRun(uint32 task) internal view returns (Run storage run) {
        require(nodes[msg.sender], NotNode());
        run = runs[task];
        require(run.progress.phase == Phase.Running || run.progress.phase == Phase.Closing, NotRunning());
    }

    function runningRun(uint32 task) internal view returns (Run storage run) {
        run = liveRun(task);
        require(run.progress.phase == Phase.Running, NotRunning());
    }

    /// The seat, if it is the caller's and has not left.
    function ownSeat(Run storage run, uint16 number) internal view returns (Seat storage seat) {
        seat = run.seats[number];
        require(seat.account == msg.sender, NotYourSeat());
        require(seat.group != 0, NotAMember());
    }

    function stop(Run storage run) private {
        run.progress.phase = Phase.Over;
        run.poll.subject = Subject.None;
    }
}
