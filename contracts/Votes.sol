// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.30;

/// The votes for one ballot. `voters` has a bit for each committee member; four scores are a majority of seven.
struct Tally {
    uint16 count;
    uint8 voters;
    int56 score0;
    int56 score1;
    int56 score2;
    int56 score3;
}

/// The votes on the open submission, by a key that names the submission and the ballot. Voters nearly always agree,
/// so the first ballot cast is tallied in storage that every submission reuses, at a quarter of the price of new.
struct Votes {
    Tally first;
    bytes27 firstKey;
    uint8 otherVoters;
    uint16 otherCount;
    uint16 otherTop;
    mapping(bytes27 key => Tally) others;
}

using Counting for Votes global;
using Counting for Tally global;

library Counting {
    function add(Votes storage votes, bytes27 key, uint8 voter, int56 score) internal returns (Tally storage tally) {
        if (votes.first.count == 0) votes.firstKey = key;
        tally = tallyOf(votes, key);
        uint16 count = tally.count + 1;
        (tally.count, tally.voters) = (count, tally.voters | voter);
        if (count == 1) tally.score0 = score;
        else if (count == 2) tally.score1 = score;
        else if (count == 3) tally.score2 = score;
        else if (count == 4) tally.score3 = score;
        if (key == votes.firstKey) return tally;
        votes.otherVoters |= voter;
        votes.otherCount += 1;
        if (count > votes.otherTop) votes.otherTop = count;
    }

    /// Leaves the key and the scores, so that the slots never fall back to zero.
    function clear(Votes storage votes) internal {
        (votes.first.count, votes.first.voters) = (0, 0);
        (votes.otherVoters, votes.otherCount, votes.otherTop) = (0, 0, 0);
    }

    function tallyOf(Votes storage votes, bytes27 key) internal view returns (Tally storage) {
        return key == votes.firstKey ? votes.first : votes.others[key];
    }

    function voted(Votes storage votes) internal view returns (uint8) {
        return votes.first.voters | votes.otherVoters;
    }

    function cast(Votes storage votes) internal view returns (uint16) {
        return votes.first.count + votes.otherCount;
    }

    /// The most votes that any ballot has.
    function top(Votes storage votes) internal view returns (uint16) {
        return votes.first.count > votes.otherTop ? votes.first.count : votes.otherTop;
    }

    /// The lower median, so that one voter cannot raise the score.
    function medianScore(Tally storage tally) internal view returns (int56) {
        uint256 count = tally.count;
        if (count == 1) return tally.score0;
        (int56 least, int56 second) = ordered(tally.score0, tally.score1);
        if (count == 2) return least;
        (least, second) = lowestTwo(least, second, tally.score2);
        if (count > 3) (, second) = lowestTwo(least, second, tally.score3);
        return second;
    }

    function lowestTwo(int56 least, int56 second, int56 next) private pure returns (int56, int56) {
        return next < second ? ordered(least, next) : (least, second);
    }

    function ordered(int56 a, int56 b) private pure returns (int56, int56) {
        return a < b ? (a, b) : (b, a);
    }
}
