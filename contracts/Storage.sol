// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.30;

// What `GlobalAggregation` stores for a task. Seats, groups and organisations count from 1, and 0 stands for none.

import {Model, Outcome, Rules} from "./Types.sol";

uint256 constant COMMITTEE = 7;

enum Phase {
    Forming,
    Running,
    Closing, // the stop rule is met, and only a dispute can still change the result
    Over
}

enum Subject {
    None,
    Submission,
    Dispute,
    Closing
}

/// A node's place in one task.
struct Seat {
    address account;
    uint24 credit;
    uint16 group; // 0 once it has left
    uint16 organisation;
    uint8 lapses;
    bool away;
    bool mayLead;
    bool penalised;
    uint32 rows;
    uint32 arrivedIn; // the group's turn when the seat entered it
    uint16 colleague; // the seat that its organisation took before this one
}

/// One vote, however many seats it holds.
struct Organisation {
    uint16 present; // its seats that have not left
    uint24 heardIn; // the last term in which one of them took part
    uint8 failedDisputes;
    bool doubted; // it was penalised, or signed what was undone, and is drawn no more
    uint16 lastSeat;
}

/// An organisation's latest vote.
struct Cast {
    uint32 poll;
    Outcome choice;
    int56 score;
    bytes20 model; // a hash of the CID and the digest
}

/// A turn lasts from a leader's election to the outcome of its submission, or to its lapse.
struct Group {
    uint16 leader;
    uint32 turn;
    uint32 base;
    uint40 deadline;
    uint32 versions; // its accepted submissions that counted toward a round
    uint24 heardIn;
    bool live;
    bool merged;
    int32 x;
    int32 y;
    uint96 weight;
    uint96 offeredWeight;
    uint32 submission; // 0 unless one is pending
    uint16 nextInQueue;
    bytes judgements;
    uint16[] members;
}

struct Progress {
    Phase phase;
    uint32 head;
    uint32 best;
    int56 bestScore;
    uint24 rounds; // that are complete
    uint24 improvedIn; // the round of the last gain
    uint32 accepted; // submissions, less those that were undone
    uint8 discards;
    uint40 endsAt;
}

/// The round under way. Its term never repeats, even where rounds are undone, and has one committee.
struct Round {
    uint24 term;
    uint40 began;
    uint32 submissions;
    uint16 groupsHeard;
    uint16 organisationsHeard;
    uint16 voters; // the size of the electorate
}

struct Totals {
    uint96 liveWeight;
    uint32 liveVersions;
    uint16 liveGroups;
    uint16 groups;
    uint16 mergedGroups;
    uint16 seats;
    uint16 organisations;
}

/// The groups with a pending submission, in the order in which they are voted on.
struct Queue {
    uint32 submissions;
    uint16 front;
    uint16 back;
}

struct Poll {
    uint32 number;
    Subject subject;
    bool widened; // only a majority of all organisations can now decide
    uint40 deadline;
    uint16 cast;
    uint16 objections; // votes that did not accept
    uint16 first; // the organisation that voted first
    uint8 signers; // a bit for each place on the committee that has voted
    uint8 signerCount;
    uint32 disputed; // the place of a checkpoint
    uint16 disputer; // 0 if the dispute is free
}

/// Where the task stood just before it accepted a submission, and who of the committee accepted it.
struct Checkpoint {
    uint32 submission;
    uint32 head;
    uint32 best;
    int56 bestScore;
    uint24 rounds;
    uint24 improvedIn;
    uint24 term;
    uint8 signers;
    bool committeeOnly; // no majority accepted it, and nobody has disputed it
    bool upheld;
}

/// The most credit that a seat had before a verdict of one term took some. It comes back if the verdict is undone.
struct Fall {
    uint24 term;
    uint32 submission; // the term's latest that took credit
    uint24 before;
}

struct Run {
    Rules rules;
    Progress progress;
    Round round;
    Totals totals;
    Queue queue;
    Poll poll;
    bytes32 seed;
    uint16[] electorate; // the organisations that have a seat present
    mapping(uint16 seat => Seat) seats;
    mapping(uint16 seat => Fall[]) falls;
    mapping(uint16 group => Group) groups;
    mapping(uint16 organisation => Organisation) organisations;
    mapping(bytes32 id => uint16 organisation) organisationNumbers;
    mapping(uint16 organisation => Cast) casts;
    mapping(uint24 term => uint16[COMMITTEE]) committees; // empty where all organisations vote
    mapping(uint32 version => Model) versions;
    mapping(uint32 place => Checkpoint) checkpoints; // from 1 to `progress.accepted`
    mapping(uint16 seat => mapping(uint16 group => uint32 turn)) complaints;
}
