// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.30;

// What `GlobalAggregation` stores for a task. Most of a transaction's gas is the number of slots that it touches, so
// fields that change together share a slot. contracts/test/Gas.t.sol fails if a change spills into another.

import {Standing} from "./Standing.sol";
import {CreditRule, Model, Rules} from "./Types.sol";
import {Votes} from "./Votes.sol";

uint256 constant MAX_COMMITTEE = 7;
uint256 constant NUMBERS = 2 ** 16; // of seats, and of groups
uint256 constant FIRST_GRADES = 5;

/// An account's role, which `Consortium` keeps in step, and the last seat that it took. One slot thus says both that a
/// caller is a node and, unless it has since joined another task, that the seat is its own.
struct Pass {
    bool isNode;
    uint32 task;
    uint16 seat;
}

struct StoredSeat {
    address account;
    uint16 group;
    uint32 arrivedIn; // the group's turn when the seat entered it
}

/// A turn lasts from a leader's election to the outcome of its submission, or to its lapse.
struct StoredGroup {
    // Written when a turn ends.
    uint16 leader;
    uint32 turn;
    uint32 base;
    uint40 deadline;
    uint32 versions; // its accepted submissions that counted toward a round
    uint72 weight;
    uint16 size;
    bool live;
    bool merged;
    // Written when it submits. The submission is pending until `Queue.decided` reaches it.
    uint32 submission;
    uint16 nextInQueue;
    uint72 offeredWeight;
    uint16 judged;
    uint120 firstGrades; // 24 bits a judged member, the first lowest: seat << 8 | grade
    uint24[NUMBERS] laterGrades; // those that `firstGrades` has no room for
    // Written when it is formed, and when nodes move.
    uint16[NUMBERS] members;
    int32 x;
    int32 y;
}

struct Counters {
    bool running;
    CreditRule creditRule; // a copy, which spares a submission the rules' slot
    uint32 head;
    uint32 counted; // accepted and refused submissions
    uint16 groups;
    uint16 seats;
    uint16 present;
    uint16 liveGroups;
    uint32 liveVersions;
    uint80 liveWeight;
}

/// What the stop rule looks back on.
struct Marks {
    uint32 best;
    int56 bestScore;
    uint32 improvedAt;
    uint40 endsAt;
    uint8 discards;
    uint16 lastDiscarded; // the group behind the latest discard
}

/// The groups with a pending submission, and the vote on the one at the front. With `front` zero no vote is open.
struct Queue {
    uint16 front;
    uint16 back;
    uint32 decided; // the open vote is on the next submission
    uint40 deadline;
    uint24 alpha;
    bool plenary;
    uint8 size;
    uint112 committee; // 16 bits a seat, the first lowest
}

struct Run {
    Rules rules;
    Counters counters;
    Marks marks;
    Model best; // every other version is in the events alone
    Queue queue;
    Votes votes;
    uint256 bench; // the groups whose leaders sit on the next committee, 32 bits each: group << 16 | leader
    mapping(bytes32 act => bool) done;
    StoredSeat[NUMBERS] seats;
    StoredGroup[NUMBERS] groups;
    uint32[NUMBERS] rows; // this and the next start with seat 1, which keeps a group within fewer slots
    Standing[NUMBERS] standings;
}

using Stored for Run global;

library Stored {
    function standing(Run storage run, uint16 seat) internal view returns (Standing) {
        return run.standings[place(seat)];
    }

    function setStanding(Run storage run, uint16 seat, Standing value) internal {
        run.standings[place(seat)] = value;
    }

    function rowsOf(Run storage run, uint16 seat) internal view returns (uint32) {
        return run.rows[place(seat)];
    }

    function submissions(Run storage run) internal view returns (uint32) {
        uint16 back = run.queue.back;
        return back == 0 ? run.queue.decided : run.groups[back].submission;
    }

    function committee(Run storage run) internal view returns (uint16[MAX_COMMITTEE] memory) {
        uint256 seats = run.queue.committee;
        return [
            uint16(seats),
            uint16(seats >> 16),
            uint16(seats >> 32),
            uint16(seats >> 48),
            uint16(seats >> 64),
            uint16(seats >> 80),
            uint16(seats >> 96)
        ];
    }

    function isPending(Run storage run, StoredGroup storage group) internal view returns (bool) {
        return group.submission > run.queue.decided;
    }

    /// Seat 0, which stands for nobody, wraps round to the one place that no seat has.
    function place(uint16 seat) private pure returns (uint16) {
        unchecked {
            return seat - 1;
        }
    }
}
