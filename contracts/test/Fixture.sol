// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.30;

import "../Consortium.sol";
import "../GlobalAggregation.sol";
import "../TaskRelease.sol";
import "../Types.sol";

interface Vm {
    struct Gas {
        uint64 gasLimit;
        uint64 gasTotalUsed;
        uint64 gasMemoryUsed;
        int64 gasRefunded;
        uint64 gasRemaining;
    }

    function assertEq(uint256 left, uint256 right, string calldata why) external pure;
    function computeCreateAddress(address deployer, uint256 nonce) external pure returns (address);
    function deal(address account, uint256 balance) external;
    function expectEmit() external;
    function expectRevert(bytes4 selector) external;
    function getNonce(address account) external view returns (uint64);
    function lastCallGas() external view returns (Gas memory);
    function parseJsonBytes(string calldata json, string calldata key) external pure returns (bytes memory);
    function prank(address sender) external;
    function readFile(string calldata path) external view returns (string memory);
    function toString(uint256 value) external pure returns (string memory);
    function warp(uint256 time) external;
}

/// The shipped contracts and a task on them. The test is the administrator, and `node(n)` holds seat n.
abstract contract Fixture {
    Vm constant vm = Vm(address(uint160(uint256(keccak256("hevm cheat code")))));
    address constant PUBLISHER = address(0xB0B);
    address constant OTHER_PUBLISHER = address(0xB0C);
    address constant AUDITOR = address(0xA0D);
    address constant OUTSIDER = address(0xBAD);
    uint24 constant HALF = 500_000;
    uint96 constant ALL = type(uint96).max;

    Consortium consortium;
    TaskRelease release;
    GlobalAggregation aggregation;
    uint32 task;
    Rules rules = Rules(100, 0, 0, 60, 10, type(int56).max, CreditRule.Verdicts);
    TaskRelease.Requirements needs = TaskRelease.Requirements(0, 100, 0, 1, 30);

    function deploy() internal {
        address second = vm.computeCreateAddress(address(this), vm.getNonce(address(this)) + 1);
        address third = vm.computeCreateAddress(address(this), vm.getNonce(address(this)) + 2);
        consortium = Consortium(create("Consortium", second, third));
        release = TaskRelease(create("TaskRelease", address(consortium), third));
        aggregation = GlobalAggregation(create("GlobalAggregation", address(consortium), second));
        admit(PUBLISHER, 2);
        admit(OTHER_PUBLISHER, 2);
        admit(AUDITOR, 4);
    }

    function create(string memory name, address first, address second) private returns (address made) {
        string memory json = vm.readFile(string.concat("bgfl/chain/artifacts/", name, ".json"));
        bytes memory code = bytes.concat(vm.parseJsonBytes(json, ".bytecode"), abi.encode(first, second));
        assembly {
            made := create(0, add(code, 32), mload(code))
        }
    }

    function node(uint256 seat) internal pure returns (address) {
        return address(uint160(0x10000 + seat));
    }

    function admission(address account, uint8 roles) internal pure returns (Consortium.Admission[] memory list) {
        list = new Consortium.Admission[](1);
        list[0] = Consortium.Admission(account, roles, "key", "name");
    }

    function admit(address account, uint8 roles) internal {
        consortium.admit(admission(account, roles));
    }

    function announce(uint256 seat, string memory endpoint) internal {
        vm.prank(node(seat));
        consortium.announce(endpoint);
    }

    function offer() internal pure returns (TaskRelease.Offer memory) {
        return TaskRelease.Offer("specification", "validation", Model("initial", "initial"), "{}");
    }

    function publish() internal {
        vm.prank(PUBLISHER);
        task = release.publish(offer(), needs, rules);
    }

    function claim(uint32 rows) internal pure returns (TaskRelease.Claim memory) {
        return TaskRelease.Claim(rows, 10, 100, 0, 0);
    }

    /// Admits a reachable node and has it join.
    function recruit(uint256 seat, uint32 rows) internal {
        admit(node(seat), 1);
        announce(seat, "http://node");
        vm.prank(node(seat));
        release.join(task, claim(rows));
    }

    function openTask(uint256 nodes) internal {
        publish();
        for (uint256 seat = 1; seat <= nodes; ++seat) {
            recruit(seat, 100);
        }
    }

    /// Groups of consecutive seats with equal credit, so each one's first seat leads. Group g lies at x = g².
    function plans(uint256 groups, uint256 size) internal pure returns (TaskRelease.GroupPlan[] memory list) {
        list = new TaskRelease.GroupPlan[](groups);
        for (uint256 i; i < groups; ++i) {
            list[i].x = int32(uint32((i + 1) ** 2));
            list[i].members = new TaskRelease.Pick[](size);
            for (uint256 j; j < size; ++j) {
                list[i].members[j] = TaskRelease.Pick(node(i * size + j + 1), HALF, "sealed");
            }
        }
    }

    function form(TaskRelease.GroupPlan[] memory list) internal {
        vm.prank(PUBLISHER);
        release.formGroups(task, 100, list, true);
    }

    function runTask(uint256 groups, uint256 size) internal {
        openTask(groups * size);
        form(plans(groups, size));
    }

    function seatAt(uint16 seat) internal view returns (Seat memory) {
        return aggregation.seatsOf(task)[seat - 1];
    }

    function groupAt(uint16 id) internal view returns (Runs.Group memory) {
        return aggregation.groupAt(task, id);
    }

    function poll() internal view returns (Runs.Poll memory open) {
        (open,) = aggregation.pollOf(task);
    }

    function committee() internal view returns (uint16[7] memory seats) {
        (, seats) = aggregation.pollOf(task);
    }

    function progress() internal view returns (Runs.Progress memory) {
        return aggregation.progressOf(task);
    }

    function judge(uint16 seat, Verdict verdict) internal pure returns (bytes memory) {
        return abi.encodePacked(seat, verdict, uint8(125), uint8(0));
    }

    function judgeAll(uint16 id, Verdict verdict) internal view returns (bytes memory judgements) {
        Seat[] memory seats = aggregation.seatsOf(task);
        for (uint16 i; i < seats.length; ++i) {
            if (seats[i].group == id) judgements = bytes.concat(judgements, judge(i + 1, verdict));
        }
    }

    function submit(uint16 id, uint96 weight, bytes memory judgements) internal {
        Runs.Group memory group = groupAt(id);
        vm.prank(node(group.leader));
        aggregation.submit(task, id, group.turn, "record", "change", weight, judgements);
    }

    function submit(uint16 id) internal {
        submit(id, ALL, judgeAll(id, Verdict.Neutral));
    }

    function ballot(Outcome choice) internal pure returns (GlobalAggregation.Ballot memory) {
        return GlobalAggregation.Ballot(choice, Model("cid", "digest"));
    }

    function vote(uint16 seat, Outcome choice, int56 score) internal {
        uint32 submission = poll().submission;
        vm.prank(node(seat));
        aggregation.vote(task, submission, seat, ballot(choice), score, "");
    }

    /// The committee votes as one until the open vote is decided.
    function decide(Outcome choice, int56 score) internal {
        uint32 submission = poll().submission;
        uint16[7] memory voters = committee();
        for (uint256 i; poll().submission == submission; ++i) {
            vote(voters[i], choice, score);
        }
    }

    function accept(uint16 id, int56 score) internal {
        submit(id);
        decide(Outcome.Accepted, score);
    }

    function waitUntil(uint256 time) internal {
        if (time > block.timestamp) vm.warp(time);
    }

    function expireVote(Outcome leading) internal {
        Runs.Poll memory open = poll();
        waitUntil(open.deadline);
        vm.prank(node(1));
        aggregation.expireVote(task, open.submission, ballot(leading));
    }

    function expireTurn(uint16 id) internal {
        Runs.Group memory group = groupAt(id);
        waitUntil(group.deadline);
        vm.prank(node(1));
        aggregation.expireTurn(task, id, group.turn);
    }

    function complain(uint16 seat) internal {
        uint32 turn = groupAt(seatAt(seat).group).turn;
        vm.prank(node(seat));
        aggregation.complain(task, seat, turn);
    }

    function move(uint16 seat, uint16 to) internal {
        vm.prank(node(seat));
        aggregation.move(task, seat, to);
    }

    function cancel() internal {
        vm.prank(PUBLISHER);
        release.cancel(task);
    }

    /// The next call comes from `sender` and must revert with this error.
    function refused(address sender, bytes4 selector) internal {
        vm.expectRevert(selector);
        vm.prank(sender);
    }

    function same(uint256 actual, uint256 expected, string memory what) internal pure {
        vm.assertEq(actual, expected, what);
    }

    function ended(State state, Ending ending) internal view {
        TaskRelease.Task memory entry = release.taskAt(task);
        same(uint8(entry.state), uint8(state), "state");
        same(uint8(entry.ending), uint8(ending), "ending");
        require(!progress().running, "still running");
    }

    function text(uint256 length) internal pure returns (string memory) {
        return string(new bytes(length));
    }
}

abstract contract Deployed is Fixture {
    function setUp() public {
        deploy();
    }
}
