// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.30;

import {Formulas} from "./Formulas.sol";
import {IConsortium, IGlobalAggregation, ITaskRelease} from "./Interfaces.sol";
import {CreditRule, Ending, Model, Rules, State} from "./Types.sol";
import {FORMAT_VERSION, MAX_KEYS, MAX_TEXT, NO_TARGET, ONE} from "./Types.sol";
import {NotContract, NotNode, NotPublisher, NotRunning, NotYetDue, TextTooLong} from "./Types.sol";

/// A task from its publication to its groups, and its state. The publisher proposes who takes part; this contract
/// holds the proposal to the task's requirements. Once the task runs, the publisher can only enrol or cancel.
contract TaskRelease is ITaskRelease {
    uint16 public constant FORMAT = FORMAT_VERSION;
    uint256 public constant ROWS_CAP = 3;
    uint256 public constant GROUPING_SECONDS = 300;
    uint256 public constant MAX_LABEL = 4096;
    uint256 public constant MAX_READERS = 256;

    /// F, C and R of the paper's Eq. 3 to 5, in MFLOPS, milliseconds and millionths.
    struct Requirements {
        uint64 compute;
        uint32 latency;
        uint24 reputation;
        uint16 nodes;
        uint32 joinSeconds;
    }

    /// `specification` and `validation` are CIDs, and `label` is public JSON that names the task and its metric.
    /// `readers` hold the task's key without a seat.
    struct Offer {
        bytes32 specification;
        bytes32 validation;
        Model initial;
        int56 initialScore;
        address[] readers;
        string label;
    }

    /// With `masks`, the node takes part only if updates are masked.
    struct Claim {
        uint32 rows;
        uint32 compute;
        uint32 latency;
        int32 x;
        int32 y;
        bool masks;
    }

    struct Pick {
        address account;
        bytes sealedKey;
    }

    /// `leader` is a place in `members`, from 0.
    struct GroupPlan {
        uint16 leader;
        int32 x;
        int32 y;
        Pick[] members;
    }

    struct Task {
        address publisher;
        uint40 joinBy;
        State state;
        Ending ending;
        bool capsRows;
        Requirements requirements;
        uint32 joined;
        uint64 joinedCompute;
        uint16 seated;
        uint64 seatedCompute;
        uint32 medianRows;
        uint16 belowMedian;
        uint16 aboveMedian;
        bytes32 specification;
        bytes32 validation;
    }

    struct Candidate {
        uint32 rows;
        uint32 compute;
        uint16 seat;
    }

    IConsortium public immutable consortium;
    IGlobalAggregation public immutable aggregation;
    uint32 public taskCount;
    mapping(uint32 task => Task) internal tasks;
    mapping(uint32 task => mapping(address account => Candidate)) internal candidates;

    event Published(uint32 indexed task, address publisher, Offer offer, Requirements needs, Rules rules, uint40 time);
    event Joined(uint32 indexed task, address account, Claim claim);
    event Declined(uint32 indexed task, address account, string reason);
    event KeyShared(uint32 indexed task, address account, bytes sealedKey);
    event Attested(uint32 indexed task, uint16 seat, bytes report, uint40 time);
    event Ended(uint32 indexed task, State state, Ending ending, uint40 time);

    error BadRules();
    error NotOpen();
    error AlreadyEnded();
    error JoinWindowClosed();
    error AlreadyJoined();
    error NoRows();
    error LatencyTooHigh();
    error ReputationTooLow();
    error NotJoined();
    error AlreadySeated();
    error BadGroup();
    error WrongMedian();
    error TooFewNodes();
    error TooLittleCompute();

    /// Numbers go on from `earlierTasks`, those that the contracts of an earlier format hold.
    constructor(IConsortium consortium_, IGlobalAggregation aggregation_, uint32 earlierTasks) {
        taskCount = earlierTasks;
        consortium = consortium_;
        aggregation = aggregation_;
    }

    function publish(Offer calldata offer, Requirements calldata needs, Rules calldata rules)
        external
        returns (uint32 task)
    {
        require(consortium.isPublisher(msg.sender), NotPublisher());
        require(bytes(offer.label).length <= MAX_LABEL, TextTooLong());
        require(rules.rounds > 0 && rules.turnSeconds > 0 && rules.voteSeconds > 0, BadRules());
        require(rules.rounds < type(uint24).max && rules.patience < type(uint24).max, BadRules());
        require(offer.initialScore != NO_TARGET && offer.readers.length <= MAX_READERS, BadRules());
        require(needs.nodes > 0 && needs.joinSeconds > 0 && needs.reputation <= ONE, BadRules());
        task = ++taskCount;
        Task storage entry = tasks[task];
        entry.publisher = msg.sender;
        entry.joinBy = uint40(block.timestamp + needs.joinSeconds);
        entry.state = State.Open;
        entry.capsRows = rules.creditRule != CreditRule.None;
        entry.requirements = needs;
        entry.specification = offer.specification;
        entry.validation = offer.validation;
        emit Published(task, msg.sender, offer, needs, rules, uint40(block.timestamp));
        aggregation.prepare(task, rules, offer.initial, offer.initialScore, offer.specification);
    }

    /// Offers to take part: within the join window, or later as a newcomer whom the publisher may enrol.
    function join(uint32 task, Claim calldata claim) external {
        Task storage entry = liveTaskForNode(task);
        require(entry.state == State.Running || block.timestamp <= entry.joinBy, JoinWindowClosed());
        require(candidates[task][msg.sender].rows == 0, AlreadyJoined());
        require(claim.rows > 0, NoRows());
        require(claim.latency <= entry.requirements.latency, LatencyTooHigh());
        require(
            consortium.reputationOf(msg.sender, entry.publisher) >= entry.requirements.reputation, ReputationTooLow()
        );
        candidates[task][msg.sender] = Candidate({rows: claim.rows, compute: claim.compute, seat: 0});
        entry.joined += 1;
        entry.joinedCompute += claim.compute;
        emit Joined(task, msg.sender, claim);
    }

    function decline(uint32 task, string calldata reason) external {
        liveTaskForNode(task);
        require(candidates[task][msg.sender].rows == 0, AlreadyJoined());
        require(bytes(reason).length <= MAX_TEXT, TextTooLong());
        emit Declined(task, msg.sender, reason);
    }

    // It calls only the two other contracts, whose addresses are fixed and which call nothing else.
    // slither-disable-start reentrancy-no-eth,reentrancy-events
    /// Seats some of the groups; the batch marked `last` starts the task. Every batch names the same median.
    function formGroups(uint32 task, uint32 medianRows, GroupPlan[] calldata plans, bool last) external {
        Task storage entry = tasks[task];
        require(isOwner(entry), NotPublisher());
        require(entry.state == State.Open, NotOpen());
        require(medianRows > 0 && (entry.seated == 0 || medianRows == entry.medianRows), WrongMedian());
        entry.medianRows = medianRows;
        for (uint256 i; i < plans.length; ++i) {
            seatGroup(task, plans[i]);
        }
        if (!last) return;
        require(entry.seated >= entry.requirements.nodes, TooFewNodes());
        require(entry.seatedCompute >= entry.requirements.compute, TooLittleCompute());
        require(entry.belowMedian <= entry.seated / 2 && entry.aboveMedian <= entry.seated / 2, WrongMedian());
        entry.state = State.Running;
        aggregation.start(task);
    }

    // slither-disable-end reentrancy-no-eth,reentrancy-events

    /// Seats a newcomer that has joined, or brings back a node that left, and hands it the task's keys.
    function enrol(uint32 task, address account, uint16 group, bytes calldata sealedKeys) external {
        Task storage entry = tasks[task];
        require(isOwner(entry), NotPublisher());
        require(entry.state == State.Running, NotRunning());
        uint16 seat = candidates[task][account].seat;
        if (seat == 0) return seatNode(task, account, group, sealedKeys);
        shareKey(task, account, sealedKeys);
        aggregation.reseat(task, seat, group);
    }

    /// A seat's scores on its own rows, in a task that shares none. Readers work out the result from all of them.
    function attest(uint32 task, bytes calldata report) external {
        uint16 seat = candidates[task][msg.sender].seat;
        require(seat > 0 && consortium.isNode(msg.sender), NotJoined());
        require(report.length <= MAX_KEYS, TextTooLong());
        emit Attested(task, seat, report, uint40(block.timestamp));
    }

    /// Fails a task that was not grouped. Its publisher may at any time; any node may once grouping is overdue.
    function abandon(uint32 task) external {
        Task storage entry = tasks[task];
        require(entry.state == State.Open, NotOpen());
        if (!isOwner(entry)) {
            require(consortium.isNode(msg.sender), NotNode());
            require(block.timestamp >= entry.joinBy + GROUPING_SECONDS, NotYetDue());
        }
        Ending ending = Ending.NeverGrouped;
        if (entry.joinedCompute < entry.requirements.compute) ending = Ending.TooLittleCompute;
        if (entry.joined < entry.requirements.nodes) ending = Ending.TooFewNodes;
        end(task, State.Failed, ending);
    }

    function cancel(uint32 task) external {
        Task storage entry = tasks[task];
        require(isOwner(entry), NotPublisher());
        require(entry.state <= State.Running, AlreadyEnded());
        end(task, State.Cancelled, Ending.Cancelled);
        aggregation.halt(task);
    }

    function conclude(uint32 task, State state, Ending ending) external {
        require(msg.sender == address(aggregation), NotContract());
        end(task, state, ending);
    }

    function taskAt(uint32 task) external view returns (Task memory) {
        return tasks[task];
    }

    function seatOf(uint32 task, address account) external view returns (uint16) {
        return candidates[task][account].seat;
    }

    // slither-disable-start reentrancy-no-eth,reentrancy-events
    function seatGroup(uint32 task, GroupPlan calldata plan) private {
        require(plan.leader < plan.members.length, BadGroup());
        uint16 group = aggregation.addGroup(task, plan.x, plan.y, tasks[task].seated + plan.leader + 1);
        for (uint256 i; i < plan.members.length; ++i) {
            seatNode(task, plan.members[i].account, group, plan.members[i].sealedKey);
        }
    }

    // slither-disable-end reentrancy-no-eth,reentrancy-events

    function seatNode(uint32 task, address account, uint16 group, bytes calldata sealedKey) private {
        Task storage entry = tasks[task];
        Candidate storage candidate = candidates[task][account];
        require(candidate.seat == 0, AlreadySeated());
        shareKey(task, account, sealedKey);
        uint32 rows = candidate.rows;
        if (rows < entry.medianRows) entry.belowMedian += 1;
        if (rows > entry.medianRows) entry.aboveMedian += 1;
        if (entry.capsRows) rows = uint32(Formulas.min(rows, ROWS_CAP * entry.medianRows));
        entry.seatedCompute += candidate.compute;
        candidate.seat = ++entry.seated;
        consortium.noteSeat(account, entry.publisher, task, candidate.seat);
        aggregation.addSeat(task, account, rows, group);
    }

    function shareKey(uint32 task, address account, bytes calldata sealedKey) private {
        require(candidates[task][account].rows > 0 && consortium.isNode(account), NotJoined());
        require(sealedKey.length <= MAX_KEYS, TextTooLong());
        emit KeyShared(task, account, sealedKey);
    }

    function end(uint32 task, State state, Ending ending) private {
        tasks[task].state = state;
        tasks[task].ending = ending;
        emit Ended(task, state, ending, uint40(block.timestamp));
    }

    function liveTaskForNode(uint32 task) private view returns (Task storage entry) {
        require(consortium.isNode(msg.sender), NotNode());
        entry = tasks[task];
        require(entry.state == State.Open || entry.state == State.Running, NotOpen());
    }

    function isOwner(Task storage entry) private view returns (bool) {
        return msg.sender == entry.publisher && consortium.isPublisher(msg.sender);
    }
}
