// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.30;

/// The votes for one ballot. `voters` has a bit for each committee member; four scores are a majority of seven.
struct Tally {
    bool odd; // in `Votes.first`, whether its submission's number is odd
    uint16 count;
    uint8 voters;
    int56 score0;
    int56 score1;
    int56 score2;
    int56 score3;
}

/// The votes on the open submission, by a key that names the submission and the ballot. Voters nearly always agree,
/// so the first ballot cast is tallied in storage that every submission reuses, at a quarter of the price of new.
/// The deciding vote writes nothing here: what it leaves is cleared by the first call on the next submission.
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
    /// Every call that can decide a submission starts here, so the votes held are on it or on the one before.
    /// The key and the scores stay, so that the slots never fall back to zero.
    function turnTo(Votes storage votes, uint32 submission) internal {
        if (areOn(votes, submission)) return;
        (votes.first.odd, votes.first.count, votes.first.voters) = (submission % 2 == 1, 0, 0);
        (votes.otherVoters, votes.otherCount, votes.otherTop) = (0, 0, 0);
    }

    /// `tally` is the key's own.
    function add(Votes storage votes, Tally storage tally, bytes27 key, uint8 voter, int56 score) internal {
        uint16 count = tally.count + 1;
        if (votes.first.count == 0) votes.firstKey = key;
        (tally.count, tally.voters) = (count, tally.voters | voter);
        if (count == 1) tally.score0 = score;
        else if (count == 2) tally.score1 = score;
        else if (count == 3) tally.score2 = score;
        else if (count == 4) tally.score3 = score;
        if (key == votes.firstKey) return;
        votes.otherVoters |= voter;
        votes.otherCount += 1;
        if (count > votes.otherTop) votes.otherTop = count;
    }

    function areOn(Votes storage votes, uint32 submission) internal view returns (bool) {
        return votes.first.odd == (submission % 2 == 1);
    }

    function tallyOf(Votes storage votes, bytes27 key) internal view returns (Tally storage) {
        return key == votes.firstKey || votes.first.count == 0 ? votes.first : votes.others[key];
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

    /// The lower median of the first four scores, so that one voter cannot raise the score. `count` may be one more
    /// than the tally holds, and then `latest` is the score that it lacks.
    function medianScore(Tally storage tally, uint256 count, int56 latest) internal view returns (int56) {
        uint256 held = tally.count;
        if (count == 1) return held > 0 ? tally.score0 : latest;
        (int56 least, int56 second) = ordered(tally.score0, held > 1 ? tally.score1 : latest);
        if (count == 2) return least;
        (least, second) = lowestTwo(least, second, held > 2 ? tally.score2 : latest);
        if (count > 3) (, second) = lowestTwo(least, second, held > 3 ? tally.score3 : latest);
        return second;
    }

    function lowestTwo(int56 least, int56 second, int56 next) private pure returns (int56, int56) {
        return next < second ? ordered(least, next) : (least, second);
    }

    function ordered(int56 a, int56 b) private pure returns (int56, int56) {
        return a < b ? (a, b) : (b, a);
    }
}
