// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.30;

import {Formulas} from "./Formulas.sol";
import {Runs} from "./Runs.sol";
import {COMMITTEE, Cast, Organisation, Poll, Run, Subject} from "./Storage.sol";
import {Ballot, Outcome, NO_TARGET} from "./Types.sol";

/// Who votes, and when a vote is decided. Each organisation has one vote, and nothing that a node claims bears on it.
///
/// A majority of all organisations decides anything. Where there are more than seven, four of a drawn committee may
/// accept a submission that nobody has objected to, and a dispute can undo that.
abstract contract Polls is Runs {
    event CommitteeDrawn(uint32 indexed task, uint24 term, uint16[COMMITTEE] committee);
    event PollOpened(uint32 indexed task, uint32 poll, Subject subject, uint40 time);
    event Voted(uint32 indexed task, uint16 seat, Ballot ballot, string reason);
    event VoteWidened(uint32 indexed task, uint40 time);

    error NotUnderVote();
    error BadBallot();

    /// Votes cast in an earlier poll no longer count.
    function openPoll(uint32 task, Run storage run, Subject subject) internal {
        Poll storage poll = run.poll;
        poll.number += 1;
        poll.subject = subject;
        poll.widened = subject == Subject.Dispute;
        poll.deadline = uint40(block.timestamp + run.rules.voteSeconds);
        (poll.cast, poll.objections, poll.first, poll.signers, poll.signerCount) = (0, 0, 0, 0, 0);
        emit PollOpened(task, poll.number, subject, uint40(block.timestamp));
    }

    /// Whatever wins now is not the committee's doing, so those who signed do not answer for it.
    function widen(uint32 task, Run storage run) internal {
        (run.poll.widened, run.poll.signers) = (true, 0);
        run.poll.deadline = uint40(block.timestamp + run.rules.voteSeconds);
        emit VoteWidened(task, uint40(block.timestamp));
    }

    /// Counts a vote for the seat's organisation, and returns whether it decides the poll.
    function count(uint32 task, Run storage run, uint16 seat, Ballot memory ballot, string calldata reason)
        internal
        returns (bool)
    {
        (Poll storage poll, uint16 voter) = (run.poll, run.seats[seat].organisation);
        require(run.casts[voter].poll != poll.number, AlreadyDone());
        Cast memory cast = castOf(poll, ballot);
        run.casts[voter] = cast;
        poll.cast += 1;
        if (cast.choice != Outcome.Accepted) poll.objections += 1;
        if (poll.first == 0) poll.first = voter;
        emit Voted(task, seat, ballot, reason);

        if (poll.subject == Subject.Closing) return poll.cast == run.round.voters;
        if (!poll.widened && (cast.choice != Outcome.Accepted || !agree(run.casts[poll.first], cast))) {
            widen(task, run);
        }
        if (poll.widened) return isMajority(run, supportFor(run, cast));
        sign(run, voter);
        return poll.signerCount > COMMITTEE / 2 || isMajority(run, poll.cast);
    }

    /// Whether an organisation's vote in the open poll contradicts the winner's. Saying that files could not be
    /// fetched contradicts nobody, and neither does a score that another machine could have measured.
    function contradicts(Cast storage cast, Cast storage winner) internal view returns (bool) {
        if (cast.poll != winner.poll || cast.choice == Outcome.Expired || winner.choice == Outcome.Expired) {
            return false;
        }
        return
            cast.choice != winner.choice || cast.model != winner.model || !Formulas.areClose(winner.score, cast.score);
    }

    function isMajority(Run storage run, uint256 organisations) internal view returns (bool) {
        return 2 * organisations > run.round.voters;
    }

    /// A shuffle whose seed was fixed before anyone joined. With too few to draw from, all organisations vote.
    function draw(uint32 task, Run storage run, uint24 term) internal {
        if (run.electorate.length <= COMMITTEE) return;
        uint16[] memory pool = new uint16[](run.electorate.length);
        for (uint256 i; i < pool.length; ++i) {
            pool[i] = run.electorate[i];
        }
        // slither-disable-next-line uninitialized-local
        uint16[COMMITTEE] memory committee;
        uint256 drawn = 0;
        for (uint256 left = pool.length; left > 0 && drawn < COMMITTEE; --left) {
            // slither-disable-next-line weak-prng
            uint256 place = uint256(keccak256(abi.encode(run.seed, term, left))) % left;
            if (!run.organisations[pool[place]].doubted) committee[drawn++] = pool[place];
            pool[place] = pool[left - 1];
        }
        if (drawn < COMMITTEE) return;
        run.committees[term] = committee;
        emit CommitteeDrawn(task, term, committee);
    }

    /// Call it once a seat has come or gone. The open poll starts again, so that nobody can vote and then shrink the
    /// electorate, and so that what it makes is sealed with a key that a leaver lacks.
    function notePresence(uint32 task, Run storage run, uint16 number, bool hasCome) internal {
        Organisation storage organisation = run.organisations[number];
        organisation.present = hasCome ? organisation.present + 1 : organisation.present - 1;
        uint16[] storage electorate = run.electorate;
        if (hasCome && organisation.present == 1) electorate.push(number);
        if (organisation.present == 0) remove(electorate, number);
        run.round.voters = uint16(electorate.length);
        if (run.poll.subject != Subject.None) openPoll(task, run, run.poll.subject);
    }

    function remove(uint16[] storage list, uint16 item) internal {
        uint256 place = 0;
        while (list[place] != item) ++place;
        list[place] = list[list.length - 1];
        list.pop();
    }

    function sign(Run storage run, uint16 voter) private {
        uint16[COMMITTEE] storage committee = run.committees[run.round.term];
        for (uint8 place; place < COMMITTEE; ++place) {
            if (committee[place] != voter) continue;
            run.poll.signers |= uint8(2 ** place);
            run.poll.signerCount += 1;
            return;
        }
    }

    function supportFor(Run storage run, Cast memory cast) private view returns (uint256 votes) {
        uint16[] storage electorate = run.electorate;
        for (uint256 i; i < electorate.length; ++i) {
            if (agree(run.casts[electorate[i]], cast)) ++votes;
        }
    }

    function castOf(Poll storage poll, Ballot memory ballot) private view returns (Cast memory cast) {
        require(ballot.choice != Outcome.Discarded && ballot.score != NO_TARGET, BadBallot());
        (cast.poll, cast.choice) = (poll.number, ballot.choice);
        if (poll.subject == Subject.Submission && ballot.choice == Outcome.Accepted) {
            (cast.model, cast.score) = (bytes20(keccak256(abi.encode(ballot.model))), ballot.score);
        }
    }

    function agree(Cast storage one, Cast memory other) private view returns (bool) {
        return
            one.poll == other.poll && one.choice == other.choice && one.model == other.model && one.score == other.score;
    }
}
