// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.30;

import {Formulas} from "./Formulas.sol";
import {Groups} from "./Groups.sol";
import {IConsortium, ITaskRelease} from "./Interfaces.sol";
import {Runs} from "./Runs.sol";
import {MAX_TEXT, Ending, Model, NotYetDue, Outcome, Rules, Seat, TextTooLong, Verdict} from "./Types.sol";

/// The queue of submissions, their mixing weights, the votes on them, and the versions and credits that result.
/// An honest majority of each committee is trusted. Every wait has a deadline that any node can enforce.
contract GlobalAggregation is Groups {
    uint256 internal constant MIN_COMMITTEE = 3;

    /// A judgement is five bytes: the seat (two), its verdict, its mark, and by how many turns its update was late.
    uint256 internal constant JUDGEMENT_SIZE = 5;

    /// `model` counts only when the choice is to accept.
    struct Ballot {
        Outcome choice;
        Model model;
    }

    /// Four scores are a majority of the largest committee.
    struct Tally {
        uint16 count;
        uint8 voters;
        int56 score0;
        int56 score1;
        int56 score2;
        int56 score3;
    }

    // slither-disable-next-line uninitialized-state
    mapping(bytes32 key => Tally) internal tallies;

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
    event VoteOpened(uint32 indexed task, uint32 submission, uint24 alpha, uint16[7] committee, uint40 time);
    event Voted(uint32 indexed task, uint32 submission, uint16 seat, Ballot ballot, int56 score, string reason);
    event VoteWidened(uint32 indexed task, uint32 submission, uint40 time);
    event Accepted(uint32 indexed task, uint32 submission, Model model, int56 score, uint24[] credits, uint40 time);
    event Dismissed(uint32 indexed task, uint32 submission, Outcome outcome, uint40 time);
    event Penalised(uint32 indexed task, uint16 seat, uint24 credit);

    error NotLeader();
    error BadJudgements();
    error NotUnderVote();
    error NotVoter();
    error BadBallot();

    constructor(IConsortium consortium_, ITaskRelease release_) Runs(consortium_, release_) {}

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
        Run storage run = runForNode(task);
        Group storage group = awaited(run, id, turn);
        require(run.seats[group.leader].account == msg.sender, NotLeader());
        weight = uint96(Formulas.min(weight, weightAllowed(run, judgements)));
        group.submission = ++run.totals.submissions;
        group.offeredWeight = weight;
        group.judgements = judgements;
        emit Submitted(task, group.submission, id, record, change, weight, judgements, uint40(block.timestamp));
        uint16 back = run.totals.back;
        run.totals.back = id;
        if (back == 0) openVote(task, run, id);
        else run.groups[back].nextInQueue = id;
    }

    function vote(
        uint32 task,
        uint32 submission,
        uint16 seat,
        Ballot calldata ballot,
        int56 score,
        string calldata reason
    ) external {
        Run storage run = runForSeat(task, seat);
        Poll storage poll = pollOn(run, submission);
        require(ballot.choice != Outcome.Discarded, BadBallot());
        require(bytes(reason).length <= MAX_TEXT, TextTooLong());
        Tally storage tally = tallyOf(task, submission, ballot);
        tally.voters |= markVoter(run, seat);
        uint16 count = ++tally.count;
        if (count == 1) tally.score0 = score;
        else if (count == 2) tally.score1 = score;
        else if (count == 3) tally.score2 = score;
        else if (count == 4) tally.score3 = score;
        poll.cast += 1;
        if (count > poll.top) poll.top = count;
        emit Voted(task, submission, seat, ballot, score, reason);

        // Seats that have left count too, or a minority could shrink the electorate by voting and leaving.
        if (count > (poll.plenary ? run.totals.seats : poll.size) / 2) {
            if (ballot.choice != Outcome.Expired) penaliseDissent(task, run, tally.voters);
            conclude(task, run, ballot.choice, ballot.model, medianScore(tally));
        } else if (!poll.plenary && poll.top + poll.size - poll.cast <= poll.size / 2) {
            widen(task, poll, run.rules.voteSeconds);
        }
    }

    /// A silent committee hands the vote to all participants. When their time is up, a majority of the votes cast
    /// decides, and `leading` must name it; without one the submission is discarded.
    function expireVote(uint32 task, uint32 submission, Ballot calldata leading) external {
        Run storage run = runForNode(task);
        Poll storage poll = pollOn(run, submission);
        require(block.timestamp >= poll.deadline, NotYetDue());
        if (!poll.plenary) return widen(task, poll, run.rules.voteSeconds);
        if (poll.top <= poll.cast / 2) return conclude(task, run, Outcome.Discarded, leading.model, 0);
        Tally storage tally = tallyOf(task, submission, leading);
        require(tally.count == poll.top, BadBallot());
        conclude(task, run, leading.choice, leading.model, medianScore(tally));
    }

    function openVote(uint32 task, Run storage run, uint16 id) private {
        Group storage group = run.groups[id];
        setLive(run, group, true);
        Totals storage totals = run.totals;
        totals.front = id;
        uint24 alpha = Formulas.mixingWeight(
            group.offeredWeight,
            totals.liveWeight - group.weight + group.offeredWeight,
            totals.liveGroups,
            run.progress.head - group.base,
            group.versions + 1,
            totals.liveVersions + 1
        );
        (uint16[MAX_COMMITTEE] memory committee, uint8 size) = nextCommittee(run);
        run.committee = committee;
        run.poll = Poll({
            submission: group.submission,
            deadline: uint40(block.timestamp + run.rules.voteSeconds),
            alpha: alpha,
            size: size,
            voted: 0,
            cast: 0,
            top: 0,
            plenary: false
        });
        emit VoteOpened(task, group.submission, alpha, committee, uint40(block.timestamp));
        // A leader that calls everyone else absent must not become its own judge.
        if (size == 0 || (size == 1 && totals.present > 2)) widen(task, run.poll, run.rules.voteSeconds);
    }

    function widen(uint32 task, Poll storage poll, uint32 voteSeconds) private {
        poll.plenary = true;
        poll.deadline = uint40(block.timestamp + voteSeconds);
        emit VoteWidened(task, poll.submission, uint40(block.timestamp));
    }

    function conclude(uint32 task, Run storage run, Outcome outcome, Model calldata model, int56 score) private {
        uint16 id = run.totals.front;
        Group storage group = run.groups[id];
        Progress storage progress = run.progress;
        if (outcome <= Outcome.Refused) progress.discards = 0;
        else countDiscard(run, id);
        if (outcome == Outcome.Refused) progress.counted += 1;

        if (outcome == Outcome.Accepted) {
            setWeight(run, group, group.offeredWeight);
            if (group.weight > 0) makeVersion(run, group, model, score);
            else passTurn(run, group);
            emit Accepted(task, group.submission, model, score, updateCredits(run, group), uint40(block.timestamp));
        } else {
            emit Dismissed(task, group.submission, outcome, uint40(block.timestamp));
            if (outcome == Outcome.Refused) penalise(task, run, group.leader);
            if (outcome == Outcome.Expired) lapse(task, run, group.leader);
        }

        uint16 next = group.nextInQueue;
        (group.submission, group.nextInQueue, run.poll.submission) = (0, 0, 0);
        Ending ending = stopRule(run);
        if (ending != Ending.None) return finish(task, run, ending);
        openTurn(task, run, id);
        if (next == 0) run.totals.back = 0;
        else openVote(task, run, next);
    }

    /// One group's run of discards counts once while another group is live, so it cannot fail the task for all.
    function countDiscard(Run storage run, uint16 id) private {
        if (run.progress.discards > 0 && run.lastDiscarded == id && run.totals.liveGroups > 1) return;
        run.progress.discards += 1;
        run.lastDiscarded = id;
    }

    /// Of equal scores the later version is the best, but only a higher score renews patience.
    function makeVersion(Run storage run, Group storage group, Model calldata model, int56 score) private {
        Progress storage progress = run.progress;
        run.versions[++progress.head] = model;
        progress.counted += 1;
        group.versions += 1;
        run.totals.liveVersions += 1;
        if (progress.best != 0 && score < progress.bestScore) return;
        if (progress.best == 0 || score > progress.bestScore) progress.improvedAt = progress.counted;
        (progress.best, progress.bestScore) = (progress.head, score);
    }

    /// A submission with no weight moves credits but makes no version. It is quick to make, so while others
    /// contribute it counts only once a round: a group of idlers cannot use up the task.
    function passTurn(Run storage run, Group storage group) private {
        setLive(run, group, false);
        if (run.totals.liveWeight > 0 && group.versions > run.progress.counted / run.totals.groups) return;
        run.progress.counted += 1;
        group.versions += 1;
    }

    function updateCredits(Run storage run, Group storage group) private returns (uint24[] memory credits) {
        bytes memory judgements = group.judgements;
        credits = new uint24[](judgements.length / JUDGEMENT_SIZE);
        for (uint256 i; i < credits.length; ++i) {
            (uint16 seat, Verdict verdict, uint8 mark) = judgementAt(judgements, i);
            Seat storage holder = run.seats[seat];
            if (verdict != Verdict.Absent) {
                holder.credit = Formulas.nextCredit(run.rules.creditRule, holder.credit, verdict, mark);
            }
            holder.away = verdict == Verdict.Absent && seat != group.leader;
            credits[i] = holder.credit;
        }
    }

    /// Those who said that they could not fetch the data contradicted nobody.
    function penaliseDissent(uint32 task, Run storage run, uint8 majority) private {
        uint8 dissent = run.poll.voted & ~majority;
        if (dissent == 0) return;
        dissent &= ~tallies[keccak256(abi.encode(task, run.poll.submission, Outcome.Expired))].voters;
        for (uint256 i; i < run.poll.size; ++i) {
            if ((dissent >> i) & 1 != 0) penalise(task, run, run.committee[i]);
        }
    }

    function penalise(uint32 task, Run storage run, uint16 seat) private {
        Seat storage holder = run.seats[seat];
        holder.credit = Formulas.penalised(holder.credit);
        holder.mayLead = false;
        emit Penalised(task, seat, holder.credit);
        vacate(task, run, holder.group, seat);
    }

    /// Returns the voter's bit, or zero for one outside the committee.
    function markVoter(Run storage run, uint16 seat) private returns (uint8 bit) {
        Poll storage poll = run.poll;
        for (uint256 i; i < poll.size; ++i) {
            if (run.committee[i] != seat) continue;
            bit = uint8(2 ** i);
            require(poll.voted & bit == 0, AlreadyDone());
            poll.voted |= bit;
            return bit;
        }
        require(poll.plenary && run.seats[seat].group != 0, NotVoter());
        once(run, keccak256(abi.encode(seat, poll.submission)));
    }

    /// The leaders on the bench. If they are fewer than three, their groups' best members make up the number.
    function nextCommittee(Run storage run) private view returns (uint16[MAX_COMMITTEE] memory seats, uint8 size) {
        for (uint256 i; i < MAX_COMMITTEE && run.bench[i] != 0; ++i) {
            uint16 leader = run.groups[run.bench[i]].leader;
            if (leader != 0 && run.seats[leader].group == run.bench[i]) seats[size++] = leader;
        }
        while (size < MIN_COMMITTEE) {
            uint16 best = 0;
            for (uint256 i; i < MAX_COMMITTEE && run.bench[i] != 0; ++i) {
                uint16[] storage members = run.groups[run.bench[i]].members;
                for (uint256 j; j < members.length; ++j) {
                    uint16 seat = members[j];
                    if (seat == seats[0] || seat == seats[1] || run.seats[seat].away) continue;
                    if (run.seats[seat].credit > run.seats[best].credit) best = seat;
                }
            }
            if (best == 0) break;
            seats[size++] = best;
        }
    }

    /// Checks the judgements' form, and adds up the weight of the members who sent an update.
    function weightAllowed(Run storage run, bytes memory judgements) private view returns (uint256 allowed) {
        require(judgements.length % JUDGEMENT_SIZE == 0, BadJudgements());
        uint16 previous = 0;
        for (uint256 i; i < judgements.length / JUDGEMENT_SIZE; ++i) {
            (uint16 seat, Verdict verdict,) = judgementAt(judgements, i);
            require(seat > previous && seat <= run.totals.seats, BadJudgements());
            previous = seat;
            if (verdict == Verdict.Absent) continue;
            allowed += Formulas.memberWeight(run.rules.creditRule, run.seats[seat].rows, run.seats[seat].credit);
        }
    }

    function stopRule(Run storage run) private view returns (Ending) {
        Progress storage progress = run.progress;
        Rules storage rules = run.rules;
        uint256 round = run.totals.groups;
        if (progress.best != 0 && progress.bestScore >= rules.target) return Ending.TargetScore;
        if (progress.counted >= rules.rounds * round) return Ending.Rounds;
        if (rules.patience > 0 && progress.counted - progress.improvedAt >= rules.patience * round) {
            return Ending.Patience;
        }
        if (isOutOfTime(run)) return Ending.TimeLimit;
        return progress.discards >= MAX_DISCARDS ? Ending.Discards : Ending.None;
    }

    function pollOn(Run storage run, uint32 submission) private view returns (Poll storage poll) {
        poll = run.poll;
        require(submission != 0 && poll.submission == submission, NotUnderVote());
    }

    function tallyOf(uint32 task, uint32 submission, Ballot calldata ballot) private view returns (Tally storage) {
        if (ballot.choice == Outcome.Accepted) return tallies[keccak256(abi.encode(task, submission, ballot))];
        return tallies[keccak256(abi.encode(task, submission, ballot.choice))];
    }

    /// The lower median, so that one voter cannot raise the score.
    function medianScore(Tally storage tally) private view returns (int56) {
        int56[4] memory scores = [tally.score0, tally.score1, tally.score2, tally.score3];
        uint256 count = Formulas.min(tally.count, scores.length);
        for (uint256 i = 1; i < count; ++i) {
            for (uint256 j = i; j > 0 && scores[j] < scores[j - 1]; --j) {
                (scores[j], scores[j - 1]) = (scores[j - 1], scores[j]);
            }
        }
        return scores[(count - 1) / 2];
    }

    function judgementAt(bytes memory judgements, uint256 index) private pure returns (uint16, Verdict, uint8 mark) {
        uint256 offset = index * JUDGEMENT_SIZE;
        uint8 verdict = uint8(judgements[offset + 2]);
        mark = uint8(judgements[offset + 3]);
        require(verdict <= uint8(Verdict.Harmful) && mark <= Formulas.MAX_MARK, BadJudgements());
        return (uint16(uint8(judgements[offset])) << 8 | uint8(judgements[offset + 1]), Verdict(verdict), mark);
    }
}
