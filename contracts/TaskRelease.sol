// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.30;

import {Formulas} from "./Formulas.sol";
import {IConsortium, IGlobalAggregation, ITaskRelease} from "./Interfaces.sol";
import {CreditRule, Ending, Model, Rules, Seat, State} from "./Types.sol";
import {FORMAT_VERSION, MAX_TEXT, ONE} from "./Types.sol";
import {NotContract, NotNode, NotPublisher, NotRunning, NotYetDue, TextTooLong} from "./Types.sol";

/// A task from its publication to its groups, and its state. The publisher proposes who takes part; this contract
/// holds the proposal to the task's requirements. Once the task runs, the publisher can only cancel it.
contract TaskRelease is ITaskRelease {
    uint16 public constant FORMAT = FORMAT_VERSION;
    uint256 public constant ROWS_CAP = 3;
    uint256 public constant GROUPING_SECONDS = 300;
    uint256 public constant MAX_LABEL = 4096;

    /// F, C and R of the paper's Eq. 3 to 5, in MFLOPS, milliseconds and millionths.
    struct Requirements {
        uint64 compute;
        uint32 latency;
        uint24 reputation;
        uint16 nodes;
        uint32 joinSeconds;
    }

    /// `label` is public JSON that names the task and its metric; the rest are CIDs.
    struct Offer {
        bytes32 specification;
        bytes32 validation;
        Model initial;
        string label;
    }

    struct Claim {
        uint32 rows;
        uint32 compute;
        uint32 latency;
        int32 x;
        int32 y;
    }

    struct Pick {
        address account;
        uint24 credit;
        bytes sealedKey;
    }

    struct GroupPlan {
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
    error EmptyGroup();
    error BadCredit();
    error WrongMedian();
    error TooFewNodes();
    error TooLittleCompute();
    error NotKeyHolder();

    constructor(IConsortium consortium_, IGlobalAggregation aggregation_) {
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
        aggregation.prepare(task, rules, offer.initial);
    }

    /// Offers to take part: within the join window, or later as a newcomer whom a key holder may enrol.
    function join(uint32 task, Claim calldata claim) external {
        Task storage entry = liveTaskForNode(task);
        require(entry.state == State.Running || block.timestamp <= entry.joinBy, JoinWindowClosed());
        require(candidates[task][msg.sender].rows == 0, AlreadyJoined());
        require(claim.rows > 0, NoRows());
        require(claim.latency <= entry.requirements.latency, LatencyTooHigh());
        require(consortium.reputationOf(msg.sender) >= entry.requirements.reputation, ReputationTooLow());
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
            require(plans[i].members.length > 0, EmptyGroup());
            uint16 group = aggregation.addGroup(task, plans[i].x, plans[i].y);
            for (uint256 j; j < plans[i].members.length; ++j) {
                Pick calldata pick = plans[i].members[j];
                require(pick.credit >= Formulas.MIN_CREDIT && pick.credit < ONE, BadCredit());
                seatNode(task, pick.account, group, pick.credit, pick.sealedKey);
            }
        }
        if (!last) return;
        require(entry.seated >= entry.requirements.nodes, TooFewNodes());
        require(entry.seatedCompute >= entry.requirements.compute, TooLittleCompute());
        require(entry.belowMedian <= entry.seated / 2 && entry.aboveMedian <= entry.seated / 2, WrongMedian());
        entry.state = State.Running;
        aggregation.start(task);
    }

    // slither-disable-end reentrancy-no-eth,reentrancy-events

    /// A holder of the task's key seats a node that has joined, and passes the key on.
    function enrol(uint32 task, address account, uint16 group, bytes calldata sealedKey) external {
        Task storage entry = tasks[task];
        require(entry.state == State.Running, NotRunning());
        bool isSeated = candidates[task][msg.sender].seat != 0 && consortium.isNode(msg.sender);
        require(isSeated || isOwner(entry), NotKeyHolder());
        seatNode(task, account, group, uint24(ONE / 2), sealedKey);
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

    function seatNode(uint32 task, address account, uint16 group, uint24 credit, bytes calldata sealedKey) private {
        Task storage entry = tasks[task];
        Candidate storage candidate = candidates[task][account];
        require(candidate.rows > 0 && consortium.isNode(account), NotJoined());
        require(candidate.seat == 0, AlreadySeated());
        require(sealedKey.length <= MAX_TEXT, TextTooLong());
        uint32 rows = candidate.rows;
        if (rows < entry.medianRows) entry.belowMedian += 1;
        if (rows > entry.medianRows) entry.aboveMedian += 1;
        if (entry.capsRows) rows = uint32(Formulas.min(rows, ROWS_CAP * entry.medianRows));
        entry.seatedCompute += candidate.compute;
        candidate.seat = ++entry.seated;
        emit KeyShared(task, account, sealedKey);
        consortium.noteSeat(account, task, candidate.seat);
        aggregation.addSeat(
            task,
            Seat({
                account: account,
                rows: rows,
                credit: credit,
                group: group,
                lapses: 0,
                away: false,
                mayLead: consortium.isReachable(account)
            })
        );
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
