// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.30;

import {IConsortium, ITaskRelease} from "./Interfaces.sol";
import {Runs} from "./Runs.sol";
import {COMMITTEE, Cast, Checkpoint, Fall, Organisation, Poll, Progress, Run, Seat, Subject} from "./Storage.sol";
import {Submissions} from "./Submissions.sol";
import {Ballot, Ending, Model, Outcome, MAX_TEXT, NotNode, NotYetDue, TextTooLong} from "./Types.sol";

/// Votes and disputes, and what follows from them. An honest majority of a task's organisations is trusted.
/// Every wait has a deadline that any node can enforce.
contract GlobalAggregation is Submissions {
    uint8 internal constant MAX_FAILED_DISPUTES = 3;

    event Disputed(uint32 indexed task, uint32 submission, uint16 seat);
    event DisputeFailed(uint32 indexed task, Outcome outcome, uint40 time);
    event Undone(uint32 indexed task, Outcome outcome, uint40 time);
    event Restored(uint32 indexed task, uint16 seat, uint24 credit);

    error NotDisputable();
    error DisputeOpen();
    error TooManyDisputes();

    constructor(IConsortium consortium_, ITaskRelease release_) Runs(consortium_, release_) {}

    /// On a dispute, accepting upholds the submission. On closing, any vote says that the voter has none to bring.
    function vote(uint32 task, uint32 poll, uint16 seat, Ballot calldata ballot, string calldata reason) external {
        castVote(task, runUnderVote(task, poll), seat, ballot, reason);
    }

    /// Puts an accepted submission to all organisations, with the caller's vote against it: `Refused` for a fault, or
    /// `Expired` for files that nobody holds. `place` counts the accepted submissions that stand, from 1.
    /// The first call for files that only a committee has seen is free. Otherwise a captured committee could hold
    /// files back, and supply them late, until the honest had no disputes left.
    function dispute(uint32 task, uint32 place, uint32 submission, uint16 seat, Outcome choice, string calldata reason)
        external
    {
        Run storage run = liveRun(task);
        uint16 disputer = ownSeat(run, seat).organisation;
        require(choice != Outcome.Accepted, BadBallot());
        require(run.poll.subject != Subject.Dispute, DisputeOpen());
        require(isDisputable(run, place, submission), NotDisputable());
        if (choice == Outcome.Expired && run.checkpoints[place].committeeOnly) disputer = 0;
        require(run.organisations[disputer].failedDisputes < MAX_FAILED_DISPUTES, TooManyDisputes());
        run.checkpoints[place].committeeOnly = false;
        (run.poll.disputed, run.poll.disputer) = (place, disputer);
        emit Disputed(task, submission, seat);
        openPoll(task, run, Subject.Dispute);
        castVote(task, run, seat, bareBallot(choice), reason);
    }

    /// A committee's silence hands the vote to all organisations. Fewer than a majority never decide.
    function expireVote(uint32 task, uint32 number) external {
        Run storage run = runUnderVote(task, number);
        Poll storage poll = run.poll;
        require(block.timestamp >= poll.deadline, NotYetDue());
        bool mostHaveVoted = isMajority(run, poll.cast);
        if (poll.subject == Subject.Closing) {
            // Those who are still checking get more time, or a burst of work could hide a wrong last version.
            if (mostHaveVoted || ++run.progress.discards >= MAX_DISCARDS) finish(task, run, stopRule(run));
            else widen(task, run);
        } else if (poll.subject == Subject.Dispute) {
            // Files that reach only some voters split the objections, which must not save the submission.
            if (isMajority(run, poll.objections)) undo(task, run, Outcome.Expired);
            else dismissDispute(task, run, Outcome.Discarded);
        } else if (poll.widened) {
            settle(task, run, bareBallot(mostHaveVoted ? Outcome.Expired : Outcome.Discarded));
        } else {
            widen(task, run);
        }
    }

    /// Enforces the time limit.
    function expireTask(uint32 task) external {
        Run storage run = runningRun(task);
        require(stopRule(run) != Ending.None && run.poll.subject != Subject.Dispute, NotYetDue());
        carryOn(task, run);
    }

    function castVote(uint32 task, Run storage run, uint16 seat, Ballot memory ballot, string calldata reason) private {
        uint16 voter = ownSeat(run, seat).organisation;
        require(bytes(reason).length <= MAX_TEXT, TextTooLong());
        if (!count(task, run, seat, ballot, reason)) return;
        Subject subject = run.poll.subject;
        if (subject == Subject.Closing) return finish(task, run, stopRule(run));
        if (run.poll.widened) penaliseDissent(task, run, run.casts[voter]);
        if (subject == Subject.Submission) settle(task, run, ballot);
        else if (ballot.choice == Outcome.Accepted) dismissDispute(task, run, Outcome.Accepted);
        else undo(task, run, ballot.choice);
    }

    function dismissDispute(uint32 task, Run storage run, Outcome outcome) private {
        if (run.poll.disputer != 0) run.organisations[run.poll.disputer].failedDisputes += 1;
        run.checkpoints[run.poll.disputed].upheld = outcome == Outcome.Accepted;
        emit DisputeFailed(task, outcome, uint40(block.timestamp));
        carryOn(task, run);
    }

    /// Takes the task back to before the disputed submission. All that was accepted or submitted since is dropped.
    function undo(uint32 task, Run storage run, Outcome outcome) private {
        (Checkpoint storage past, Progress storage progress) = (run.checkpoints[run.poll.disputed], run.progress);
        (progress.head, progress.best, progress.bestScore) = (past.head, past.best, past.bestScore);
        (progress.rounds, progress.improvedIn, progress.discards) = (past.rounds, past.improvedIn, 0);
        progress.accepted = run.poll.disputed - 1;
        run.queue.front = 0;
        emit Undone(task, outcome, uint40(block.timestamp));
        restoreSeats(task, run, past.submission);
        blameSigners(task, run, past, outcome);
        restart(task, run);
        carryOn(task, run);
    }

    /// Nobody stays marked absent, and the credit that verdicts took comes back, except to a penalised seat.
    function restoreSeats(uint32 task, Run storage run, uint32 since) private {
        for (uint16 number; number < run.totals.seats;) {
            Seat storage seat = run.seats[++number];
            seat.away = false;
            Fall[] storage falls = run.falls[number];
            uint24 highest = 0;
            while (falls.length > 0 && falls[falls.length - 1].submission >= since) {
                uint24 before = falls[falls.length - 1].before;
                if (before > highest) highest = before;
                falls.pop();
            }
            if (highest <= seat.credit || seat.penalised) continue;
            seat.credit = highest;
            emit Restored(task, number, highest);
        }
    }

    /// An outage can lose files, so that costs the signers no credit. Those who upheld it just now have paid already.
    function blameSigners(uint32 task, Run storage run, Checkpoint storage past, Outcome outcome) private {
        for (uint8 place; place < COMMITTEE; ++place) {
            if (past.signers & uint8(2 ** place) == 0) continue;
            uint16 signer = run.committees[past.term][place];
            run.organisations[signer].doubted = true;
            Cast storage cast = run.casts[signer];
            bool hasPaid = cast.poll == run.poll.number && cast.choice == Outcome.Accepted;
            if (outcome == Outcome.Refused && !hasPaid) penaliseAll(task, run, run.organisations[signer]);
        }
    }

    function penaliseDissent(uint32 task, Run storage run, Cast storage winner) private {
        uint16[] storage electorate = run.electorate;
        for (uint256 i; i < electorate.length; ++i) {
            if (contradicts(run.casts[electorate[i]], winner)) {
                penaliseAll(task, run, run.organisations[electorate[i]]);
            }
        }
    }

    function penaliseAll(uint32 task, Run storage run, Organisation storage organisation) private {
        for (uint16 seat = organisation.lastSeat; seat != 0; seat = run.seats[seat].colleague) {
            penalise(task, run, seat);
        }
    }

    function runUnderVote(uint32 task, uint32 number) private view returns (Run storage run) {
        require(nodes[msg.sender], NotNode());
        run = runs[task];
        require(run.poll.subject != Subject.None && run.poll.number == number, NotUnderVote());
    }

    function isDisputable(Run storage run, uint32 place, uint32 submission) private view returns (bool) {
        Checkpoint storage checkpoint = run.checkpoints[place];
        return place != 0 && place <= run.progress.accepted && checkpoint.submission == submission && !checkpoint.upheld;
    }

    function bareBallot(Outcome choice) private pure returns (Ballot memory) {
        return Ballot({choice: choice, model: Model({cid: 0, digest: 0}), score: 0});
    }
}
