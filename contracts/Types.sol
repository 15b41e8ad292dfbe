// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.30;

uint16 constant FORMAT_VERSION = 2;

// The fixed-point unit of credit, reputation and α.
uint256 constant ONE = 1e6;

// The longest name, endpoint or reason, in bytes.
uint256 constant MAX_TEXT = 256;

// The most bytes of keys that one call hands out.
uint256 constant MAX_KEYS = 65_536;

// The target of a task that has none. No vote can name it.
int56 constant NO_TARGET = type(int56).max;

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
    bool roundsNeedMajority; // off only where the publisher lets a step close at its first update
}

/// `cid` is the SHA-256 inside a CIDv1 dag-pb; `digest` is the SHA-256 of the unsealed weights.
struct Model {
    bytes32 cid;
    bytes32 digest;
}

/// `model` and `score` count only when the choice is to accept a submission.
struct Ballot {
    Outcome choice;
    Model model;
    int56 score;
}

error NotAdmin();
error NotPublisher();
error NotNode();
error NotContract();
error TextTooLong();
error NotRunning();
error NotYetDue();
