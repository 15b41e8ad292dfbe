// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.30;

import {Formulas} from "./Formulas.sol";
import {Groups} from "./Groups.sol";
import {IConsortium, ITaskRelease} from "./Interfaces.sol";
import {Runs} from "./Runs.sol";
import {Standing} from "./Standing.sol";
import {FIRST_GRADES, MAX_COMMITTEE, Counters, Marks, Queue, Run, StoredGroup} from "./Storage.sol";
import {CreditRule, Ending, Model, Outcome, Rules, Verdict} from "./Types.sol";
import {MAX_TEXT, NotRunning, NotYetDue, TextTooLong} from "./Types.sol";
import {Tally, Votes} from "./Votes.sol";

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
        StoredGroup storage group = awaited(run, id, turn);
        require(holds(task, run, group.leader), NotLeader());
        uint32 submission = run.submissions() + 1;
        weight = storeSubmission(run, group, submission, weight, judgements);
        emit Submitted(task, submission, id, record, change, weight, judgements, uint40(block.timestamp));
        uint16 back = run.queue.back;
        run.queue.back = id;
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
        Run storage run = runUnderVote(task, submission);
        require(holds(task, run, seat), NotYourSeat());
        require(ballot.choice != Outcome.Discarded, BadBallot());
        require(bytes(reason).length <= MAX_TEXT, TextTooLong());
        uint8 voter = markVoter(run, submission, seat);
        emit Voted(task, submission, seat, ballot, score, reason);
        countVote(task, run, submission, ballot, voter, score);
    }

    /// A silent committee hands the vote to all participants. When their time is up, a majority of the votes cast
    /// decides, and `leading` must name it; without one the submission is discarded.
    function expireVote(uint32 task, uint32 submission, Ballot calldata leading) external {
        Run storage run = runUnderVote(task, submission);
        require(block.timestamp >= run.queue.deadline, NotYetDue());
        if (!run.queue.plenary) {
            unseatSilent(task, run);
            return widen(task, run);
        }
        uint16 top = run.votes.top();
        if (top <= run.votes.cast() / 2) return conclude(task, run, submission, Outcome.Discarded, leading.model, 0);
        Tally storage tally = run.votes.tallyOf(keyOf(submission, leading));
        require(tally.count == top, BadBallot());
        conclude(task, run, submission, leading.choice, leading.model, tally.medianScore(top, 0));
    }

    /// Returns the weight that counts.
    function storeSubmission(
        Run storage run,
        StoredGroup storage group,
        uint32 submission,
        uint96 claimed,
        bytes calldata judgements
    ) private returns (uint72 weight) {
        (uint256 allowed, uint120 firstGrades) = takeJudgements(run, group, judgements);
        weight = uint72(Formulas.min(claimed, allowed));
        uint16 judged = uint16(judgements.length / JUDGEMENT_SIZE);
        (group.submission, group.nextInQueue, group.offeredWeight) = (submission, 0, weight);
        (group.judged, group.firstGrades) = (judged, firstGrades);
    }

    function countVote(
        uint32 task,
        Run storage run,
        uint32 submission,
        Ballot calldata ballot,
        uint8 voter,
        int56 score
    ) private {
        (Votes storage votes, bytes27 key) = (run.votes, keyOf(submission, ballot));
        Tally storage tally = votes.tallyOf(key);
        (bool plenary, uint256 size) = (run.queue.plenary, run.queue.size);
        // This vote decides if half agree already. Seats that have left count too, or a minority could shrink the
        // electorate by voting and leaving.
        if (tally.count >= (plenary ? run.counters.seats : size) / 2) {
            int56 median = tally.medianScore(uint256(tally.count) + 1, score);
            if (ballot.choice != Outcome.Expired) penaliseDissent(task, run, submission, tally.voters);
            return conclude(task, run, submission, ballot.choice, ballot.model, median);
        }
        votes.add(tally, key, voter, score);
        if (!plenary && votes.otherCount > 0 && votes.top() + size - votes.cast() <= size / 2) widen(task, run);
    }

    function openVote(uint32 task, Run storage run, uint16 id) private {
        StoredGroup storage group = run.groups[id];
        setLive(run, group, true);
        Counters storage counters = run.counters;
        (uint256 committee, uint256 size) = nextCommittee(run);
        (Queue storage queue, uint32 submission) = (run.queue, group.submission);
        uint24 alpha;
        // The group is live, so the totals include it; its base is an earlier head, and submissions count from 1.
        unchecked {
            uint256 weight = group.offeredWeight;
            alpha = Formulas.mixingWeight(
                weight,
                weight + counters.liveWeight - group.weight,
                counters.liveGroups,
                counters.head - group.base,
                uint256(group.versions) + 1,
                uint256(counters.liveVersions) + 1
            );
            uint40 deadline = uint40(block.timestamp + run.rules.voteSeconds);
            (queue.front, queue.decided, queue.deadline, queue.alpha) = (id, submission - 1, deadline, alpha);
            (queue.plenary, queue.size, queue.committee) = (false, uint8(size), uint112(committee));
        }
        emit VoteOpened(task, submission, alpha, run.committee(), uint40(block.timestamp));
        // A leader that calls everyone else absent must not become its own judge.
        if (size == 0 || (size == 1 && counters.present > 2)) widen(task, run);
    }

    /// Nobody is left to complain of a dead group's leader, so it would otherwise hold up every later vote too.
    function unseatSilent(uint32 task, Run storage run) private {
        uint16[MAX_COMMITTEE] memory committee = run.committee();
        for (uint256 i; i < run.queue.size; ++i) {
            if ((run.votes.voted() >> i) & 1 != 0) continue;
            uint16 id = run.seats[committee[i]].group;
            if (run.groups[id].leader == committee[i] && !run.isPending(run.groups[id])) depose(task, run, id);
            else lapse(task, run, committee[i]);
        }
    }

    function widen(uint32 task, Run storage run) private {
        run.queue.plenary = true;
        run.queue.deadline = uint40(block.timestamp + run.rules.voteSeconds);
        emit VoteWidened(task, run.queue.decided + 1, uint40(block.timestamp));
    }

    function conclude(
        uint32 task,
        Run storage run,
        uint32 submission,
        Outcome outcome,
        Model calldata model,
        int56 score
    ) private {
        uint16 id = run.queue.front;
        StoredGroup storage group = run.groups[id];
        if (outcome > Outcome.Refused) countDiscard(run, id);
        else if (run.marks.discards > 0) run.marks.discards = 0;
        if (outcome == Outcome.Refused) run.counters.counted += 1;

        if (outcome == Outcome.Accepted) {
            uint72 weight = group.offeredWeight;
            setWeight(run, group, weight);
            if (weight > 0) makeVersion(run, group, model, score);
            else passTurn(run, group);
            emit Accepted(task, submission, model, score, updateCredits(run, group), uint40(block.timestamp));
        } else {
            emit Dismissed(task, submission, outcome, uint40(block.timestamp));
            if (outcome == Outcome.Refused) penalise(task, run, group.leader);
            if (outcome == Outcome.Expired) lapse(task, run, group.leader);
        }

        Ending ending = stopRule(run);
        if (ending != Ending.None) return finish(task, run, ending);
        openTurn(task, run, id);
        uint16 next = group.nextInQueue;
        if (next == 0) (run.queue.front, run.queue.back, run.queue.decided) = (0, 0, submission);
        else openVote(task, run, next);
    }

    /// One group's run of discards counts once while another group is live, so it cannot fail the task for all.
    function countDiscard(Run storage run, uint16 id) private {
        if (run.marks.discards > 0 && run.marks.lastDiscarded == id && run.counters.liveGroups > 1) return;
        run.marks.discards += 1;
        run.marks.lastDiscarded = id;
    }

    /// Of equal scores the later version is the best, but only a higher score renews patience.
    function makeVersion(Run storage run, StoredGroup storage group, Model calldata model, int56 score) private {
        (Counters storage counters, Marks storage marks) = (run.counters, run.marks);
        uint32 head;
        uint32 counted;
        // No count exceeds the submission's number, which is checked.
        unchecked {
            (head, counted) = (counters.head + 1, counters.counted + 1);
            (counters.head, counters.counted, counters.liveVersions) = (head, counted, counters.liveVersions + 1);
            group.versions += 1;
        }
        int56 bestScore = marks.bestScore;
        if (head > 1 && score < bestScore) return;
        uint32 improvedAt = head == 1 || score > bestScore ? counted : marks.improvedAt;
        (marks.best, marks.bestScore, marks.improvedAt) = (head, score, improvedAt);
        run.best = model;
    }

    /// A submission with no weight moves credits but makes no version. It is quick to make, so while others
    /// contribute it counts only once a round: a group of idlers cannot use up the task.
    function passTurn(Run storage run, StoredGroup storage group) private {
        setLive(run, group, false);
        if (run.counters.liveWeight > 0 && group.versions > run.counters.counted / run.counters.groups) return;
        run.counters.counted += 1;
        group.versions += 1;
    }

    function updateCredits(Run storage run, StoredGroup storage group) private returns (uint24[] memory credits) {
        (CreditRule rule, uint16 leader, uint256 first) = (run.counters.creditRule, group.leader, group.firstGrades);
        uint256 judged = group.judged;
        credits = new uint24[](judged);
        for (uint256 i; i < judged; ++i) {
            uint256 entry = i < FIRST_GRADES ? first : group.laterGrades[i - FIRST_GRADES];
            first >>= 24;
            (uint16 seat, uint8 grade) = (uint16(entry >> 8), uint8(entry));
            Standing standing = run.standing(seat);
            uint24 credit = Formulas.nextCredit(rule, standing.credit(), grade);
            run.setStanding(seat, standing.withCredit(credit).withAway(grade == Formulas.ABSENT && seat != leader));
            credits[i] = credit;
        }
    }

    /// Those who said that they could not fetch the data contradicted nobody.
    function penaliseDissent(uint32 task, Run storage run, uint32 submission, uint8 majority) private {
        uint8 dissent = run.votes.voted() & ~majority;
        if (dissent == 0) return;
        dissent &= ~run.votes.tallyOf(keyOf(submission, Outcome.Expired)).voters;
        uint16[MAX_COMMITTEE] memory committee = run.committee();
        for (uint256 i; i < MAX_COMMITTEE; ++i) {
            if ((dissent >> i) & 1 != 0) penalise(task, run, committee[i]);
        }
    }

    function penalise(uint32 task, Run storage run, uint16 seat) private {
        Standing standing = run.standing(seat);
        uint24 credit = Formulas.penalised(standing.credit());
        run.setStanding(seat, standing.withCredit(credit).barred());
        emit Penalised(task, seat, credit);
        vacate(task, run, run.seats[seat].group, seat);
    }

    /// Returns the voter's bit, or zero for one outside the committee.
    function markVoter(Run storage run, uint32 submission, uint16 seat) private returns (uint8) {
        uint256 bit = 1;
        for (uint256 rest = run.queue.committee; rest != 0; (rest, bit) = (rest >> 16, bit << 1)) {
            if (uint16(rest) != seat) continue;
            require(run.votes.voted() & bit == 0, AlreadyDone());
            return uint8(bit);
        }
        require(run.queue.plenary && run.seats[seat].group != 0, NotVoter());
        once(run, keccak256(abi.encode(seat, submission)));
        return 0;
    }

    /// The leaders on the bench. If they are fewer than three, their groups' best members make up the number.
    function nextCommittee(Run storage run) private view returns (uint256 seats, uint256 size) {
        for (uint256 rest = run.bench; rest != 0; rest >>= 32) {
            unchecked {
                if (uint16(rest) != 0) seats |= uint256(uint16(rest)) << (16 * size++);
            }
        }
        while (size < MIN_COMMITTEE) {
            uint256 best = bestMember(run, uint16(seats), uint16(seats >> 16));
            if (best == 0) break;
            seats |= best << (16 * size++);
        }
    }

    /// Of the members present in the groups on the bench, but for two seats, the one with the most credit.
    function bestMember(Run storage run, uint16 first, uint16 second) private view returns (uint16 best) {
        uint256 most = 0;
        for (uint256 rest = run.bench; rest != 0; rest >>= 32) {
            StoredGroup storage group = run.groups[uint16(rest >> 16)];
            for (uint256 j; j < group.size; ++j) {
                uint16 seat = group.members[j];
                Standing standing = run.standing(seat);
                if (seat == first || seat == second || standing.away()) continue;
                if (standing.credit() > most) (best, most) = (seat, standing.credit());
            }
        }
    }

    /// Checks the judgements' form, grades them, and adds up the weight of the members who sent an update.
    /// The caller stores `firstGrades`, along with the rest of their slot.
    function takeJudgements(Run storage run, StoredGroup storage group, bytes calldata judgements)
        private
        returns (uint256 allowed, uint120 firstGrades)
    {
        require(judgements.length % JUDGEMENT_SIZE == 0, BadJudgements());
        CreditRule rule = run.counters.creditRule;
        uint16 previous = 0;
        for (uint256 i; i < judgements.length / JUDGEMENT_SIZE; ++i) {
            (uint16 seat, Verdict verdict, uint8 mark) = judgementAt(judgements, i);
            require(seat > previous, BadJudgements());
            previous = seat;
            uint256 entry = uint256(seat) << 8 | Formulas.gradeOf(rule, verdict, mark);
            // Seats ascend, so there are fewer than 2¹⁶ terms, each below 2⁵².
            unchecked {
                if (i < FIRST_GRADES) firstGrades |= uint120(entry << (24 * i));
                else group.laterGrades[i - FIRST_GRADES] = uint24(entry);
                if (verdict != Verdict.Absent) allowed += weightOf(run, rule, seat);
            }
        }
        require(previous <= run.counters.seats, BadJudgements());
    }

    function weightOf(Run storage run, CreditRule rule, uint16 seat) private view returns (uint256) {
        return Formulas.memberWeight(rule, run.rowsOf(seat), run.standing(seat).credit());
    }

    function stopRule(Run storage run) private view returns (Ending) {
        (Marks storage marks, Rules storage rules) = (run.marks, run.rules);
        (uint256 round, uint256 counted) = (run.counters.groups, run.counters.counted);
        if (marks.best != 0 && marks.bestScore >= rules.target) return Ending.TargetScore;
        if (counted >= rules.rounds * round) return Ending.Rounds;
        if (rules.patience > 0 && counted - marks.improvedAt >= rules.patience * round) return Ending.Patience;
        if (isOutOfTime(run)) return Ending.TimeLimit;
        return run.marks.discards >= MAX_DISCARDS ? Ending.Discards : Ending.None;
    }

    function runUnderVote(uint32 task, uint32 submission) private returns (Run storage run) {
        run = anyRunForNode(task);
        if (run.queue.front == 0 || uint256(run.queue.decided) + 1 != submission) {
            require(run.counters.running, NotRunning());
            revert NotUnderVote();
        }
        run.votes.turnTo(submission);
    }

    function keyOf(uint32 submission, Ballot calldata ballot) private pure returns (bytes27) {
        if (ballot.choice != Outcome.Accepted) return keyOf(submission, ballot.choice);
        return bytes27(keccak256(abi.encode(submission, ballot.model.cid, ballot.model.digest)));
    }

    function keyOf(uint32 submission, Outcome choice) private pure returns (bytes27) {
        return bytes27(keccak256(abi.encode(submission, choice)));
    }

    /// `index` must lie within the judgements.
    function judgementAt(bytes calldata judgements, uint256 index) private pure returns (uint16, Verdict, uint8 mark) {
        uint256 word; // one load, where indexing would check the bounds of each byte
        assembly ("memory-safe") {
            word := calldataload(add(judgements.offset, mul(index, JUDGEMENT_SIZE)))
        }
        uint8 verdict = uint8(word >> 232);
        mark = uint8(word >> 224);
        require(verdict <= uint8(Verdict.Harmful) && mark <= Formulas.MAX_MARK, BadJudgements());
        return (uint16(word >> 240), Verdict(verdict), mark);
    }
}
