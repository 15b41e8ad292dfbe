// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.30;

uint16 constant FORMAT_VERSION = 1;

// The fixed-point unit of credit, reputation and α.
uint256 constant ONE = 1e6;

// The longest name, endpoint, reason or sealed key, in bytes.
uint256 constant MAX_TEXT = 256;

enum State {
    None,
    Open,
    Running,
    Finished,
    Failed,
    Cancelled
}

/// Why a task ended. The first four are its stop rule.
enum Ending {
    None,
    Rounds,
    TargetScore,
    Patience,
    TimeLimit,
    Cancelled,
    TooFewNodes,
    TooLittleCompute,
    NeverGrouped,
    NothingAccepted,
    Discards,
    NoLeader
}

enum CreditRule {
    Verdicts,
    Sigmoid,
    None
}

enum Verdict {
    Absent,
    Neutral,
    Helpful,
    Harmful
}

/// What became of a submission. A voter chooses among the first three.
enum Outcome {
    Accepted,
    Refused,
    Expired,
    Discarded
}

/// How a running task is governed. A higher score is always better; zero turns patience and the time limit off.
struct Rules {
    uint32 rounds;
    uint32 patience;
    uint32 timeLimit;
    uint32 turnSeconds;
    uint32 voteSeconds;
    int56 target;
    CreditRule creditRule;
}

/// `cid` is the SHA-256 inside a CIDv1 dag-pb; `digest` is the SHA-256 of the unsealed weights.
struct Model {
    bytes32 cid;
    bytes32 digest;
}

/// A node's place in one task. Seats and groups count from 1; group 0 means that it has left.
struct Seat {
    address account;
    uint32 rows;
    uint24 credit;
    uint16 group;
    uint8 lapses;
    bool away;
    bool mayLead;
}

error NotAdmin();
error NotPublisher();
error NotNode();
error NotContract();
error TextTooLong();
error NotRunning();
error NotYetDue();
