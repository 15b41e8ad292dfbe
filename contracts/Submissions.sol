// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.30;

import {Formulas} from "./Formulas.sol";
import {Rounds} from "./Rounds.sol";
import {COMMITTEE, Checkpoint, Fall, Group, Phase, Progress, Run, Seat, Subject, Totals} from "./Storage.sol";
import {Ballot, Ending, Model, Outcome, Verdict} from "./Types.sol";

/// The queue of submissions, their mixing weights, and the versions and credits that result.
abstract contract Submissions is Rounds {
    /// A judgement is five bytes: the seat (two), its verdict, its mark, and by how many turns its update was late.
    uint256 private constant JUDGEMENT_SIZE = 5;

    event Submitted(
        uint32 indexed task,
        uint32 submission,
        uint16 group,
        bytes32 record,
        bytes32 change,
        uint96 weight,
        bytes judgements,
        uint40 time
    );
    event Proposed(uint32 indexed task, uint32 submission, uint24 alpha);
    event Accepted(uint32 indexed task, uint32 submission, Model model, int56 score, uint24[] credits, uint40 time);
    event Dismissed(uint32 indexed task, uint32 submission, Outcome outcome, uint40 time);

    error NotLeader();
    error BadJudgements();

    /// `record` and `change` are the CIDs of the group's ledger record and of its model less its base.
    /// `weight` is capped at what the judged members hold; zero means that no update was kept.
    function submit(
        uint32 task,
        uint16 id,
        uint32 turn,
        bytes32 record,
        bytes32 change,
        uint96 weight,
        bytes calldata judgements
    ) external {
        Run storage run = runningRun(task);
        Group storage group = awaited(run, id, turn);
        require(run.seats[group.leader].account == msg.sender, NotLeader());
        group.offeredWeight = uint96(Formulas.min(weight, judgedWeight(run, judgements)));
        group.judgements = judgements;
        enqueue(run, id);
        emit Submitted(
            task, group.submission, id, record, change, group.offeredWeight, judgements, uint40(block.timestamp)
        );
        if (run.poll.subject == Subject.None) propose(task, run);
    }

    /// Settles the submission at the front of the queue. `ballot` is the winner's.
    function settle(uint32 task, Run storage run, Ballot memory ballot) internal {
        uint16 id = run.queue.front;
        Group storage group = run.groups[id];
        // Only a silent majority counts toward failing the task: anything less, a minority could bring about.
        run.progress.discards = ballot.choice == Outcome.Discarded ? run.progress.discards + 1 : 0;
        if (ballot.choice == Outcome.Accepted) {
            accept(task, run, group, ballot);
        } else {
            emit Dismissed(task, group.submission, ballot.choice, uint40(block.timestamp));
            if (ballot.choice == Outcome.Refused) penalise(task, run, group.leader);
            if (ballot.choice == Outcome.Expired) lapse(task, run, group.leader);
        }
        group.submission = 0;
        run.queue.front = group.nextInQueue;
        if (stopRule(run) == Ending.None) openTurn(task, run, id);
        carryOn(task, run);
    }

    /// Goes on to the next submission, or to the end. What a committee accepted may still be disputed before that.
    function carryOn(uint32 task, Run storage run) internal {
        Ending ending = stopRule(run);
        run.poll.subject = Subject.None;
        run.progress.phase = ending == Ending.None ? Phase.Running : Phase.Closing;
        if (ending == Ending.None) {
            if (run.queue.front != 0) propose(task, run);
        } else if (run.totals.organisations > COMMITTEE) {
            openPoll(task, run, Subject.Closing);
        } else {
            finish(task, run, ending);
        }
    }

    function enqueue(Run storage run, uint16 id) private {
        (run.groups[id].submission, run.groups[id].nextInQueue) = (++run.queue.submissions, 0);
        if (run.queue.front == 0) run.queue.front = id;
        else run.groups[run.queue.back].nextInQueue = id;
        run.queue.back = id;
    }

    function propose(uint32 task, Run storage run) private {
        (Group storage group, Totals storage totals) = (run.groups[run.queue.front], run.totals);
        setLive(run, group, true);
        uint24 alpha = Formulas.mixingWeight(
            group.offeredWeight,
            totals.liveWeight - group.weight + group.offeredWeight,
            totals.liveGroups,
            run.progress.head - group.base,
            group.versions + 1,
            totals.liveVersions + 1
        );
        emit Proposed(task, group.submission, alpha);
        openPoll(task, run, Subject.Submission);
    }

    /// A submission with no weight moves credits, but makes no version.
    function accept(uint32 task, Run storage run, Group storage group, Ballot memory ballot) private {
        Progress storage progress = run.progress;
        run.checkpoints[++progress.accepted] = Checkpoint({
            submission: group.submission,
            head: progress.head,
            best: progress.best,
            bestScore: progress.bestScore,
            rounds: progress.rounds,
            improvedIn: progress.improvedIn,
            term: run.round.term,
            signers: run.poll.signers,
            committeeOnly: !isMajority(run, run.poll.cast),
            upheld: false
        });
        setWeight(run, group, group.offeredWeight);
        if (group.weight > 0) makeVersion(run, ballot);
        else setLive(run, group, false);
        uint24[] memory credits = applyJudgements(run, group);
        emit Accepted(task, group.submission, ballot.model, ballot.score, credits, uint40(block.timestamp));
        countSubmission(task, run, group);
    }

    /// Of equal scores the later version is the best, but only a higher score renews patience.
    function makeVersion(Run storage run, Ballot memory ballot) private {
        Progress storage progress = run.progress;
        run.versions[++progress.head] = ballot.model;
        if (ballot.score > progress.bestScore) progress.improvedIn = progress.rounds + 1;
        if (ballot.score >= progress.bestScore) (progress.best, progress.bestScore) = (progress.head, ballot.score);
    }

    function applyJudgements(Run storage run, Group storage group) private returns (uint24[] memory credits) {
        bytes memory judgements = group.judgements;
        credits = new uint24[](judgements.length / JUDGEMENT_SIZE);
        for (uint256 i; i < credits.length; ++i) {
            (uint16 number, Verdict verdict, uint8 mark) = judgementAt(judgements, i);
            Seat storage seat = run.seats[number];
            credits[i] = Formulas.nextCredit(run.rules.creditRule, seat.credit, verdict, mark);
            if (credits[i] < seat.credit) noteFall(run.falls[number], run.round.term, group.submission, seat.credit);
            seat.credit = credits[i];
            seat.away = verdict == Verdict.Absent && number != group.leader;
            if (!seat.away) hearFrom(run, seat);
        }
    }

    /// One entry a term, so that a captured committee cannot make its own work too dear to undo.
    function noteFall(Fall[] storage falls, uint24 term, uint32 submission, uint24 before) private {
        if (falls.length == 0 || falls[falls.length - 1].term != term) falls.push();
        Fall storage fall = falls[falls.length - 1];
        (fall.term, fall.submission, fall.before) = (term, submission, before > fall.before ? before : fall.before);
    }

    /// Checks the judgements' form, and adds up the weight of the members who sent an update.
    function judgedWeight(Run storage run, bytes memory judgements) private view returns (uint256 weight) {
        require(judgements.length % JUDGEMENT_SIZE == 0, BadJudgements());
        uint16 previous = 0;
        for (uint256 i; i < judgements.length / JUDGEMENT_SIZE; ++i) {
            (uint16 seat, Verdict verdict,) = judgementAt(judgements, i);
            require(seat > previous, BadJudgements());
            previous = seat;
            if (verdict != Verdict.Absent) weight += weightOf(run, run.seats[seat]);
        }
        require(previous <= run.totals.seats, BadJudgements());
    }

    function judgementAt(bytes memory judgements, uint256 index) private pure returns (uint16, Verdict, uint8) {
        uint256 offset = index * JUDGEMENT_SIZE;
        uint16 seat = 256 * uint16(uint8(judgements[offset])) + uint8(judgements[offset + 1]);
        (uint8 verdict, uint8 mark) = (uint8(judgements[offset + 2]), uint8(judgements[offset + 3]));
        require(verdict <= uint8(Verdict.Harmful) && mark <= Formulas.MAX_MARK, BadJudgements());
        return (seat, Verdict(verdict), mark);
    }
}
