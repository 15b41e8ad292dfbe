// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.30;

import "../Consortium.sol";
import "../GlobalAggregation.sol";
import "../TaskRelease.sol";
import "../Types.sol";
import {Groups} from "../Groups.sol";
import {Polls} from "../Polls.sol";
import "./Inspector.sol";
import "./Vm.sol";

address constant PUBLISHER = address(0xB0B);
address constant OTHER_PUBLISHER = address(0xB0C);
address constant AUDITOR = address(0xA0D);
address constant OUTSIDER = address(0xBAD);
uint24 constant HALF = 500_000;
uint96 constant ALL = type(uint96).max;

/// Deploys the shipped artifacts. It is a contract of its own, so that it is compiled once and not into every test.
contract Deployer {
    function deploy(address admin, uint32 earlierTasks) external returns (address[3] memory made) {
        for (uint256 i; i < 3; ++i) {
            made[i] = vm.computeCreateAddress(admin, vm.getNonce(admin) + i);
        }
        createShipped(admin, "Consortium", abi.encode(made[1], made[2]));
        createShipped(admin, "TaskRelease", abi.encode(made[0], made[2], earlierTasks));
        createShipped(admin, "GlobalAggregation", abi.encode(made[0], made[1]));
        address inspector = create(vm.getCode("Inspector.sol"));
        bytes4[7] memory views = [
            Inspector.pollOf.selector,
            Inspector.totalsOf.selector,
            Inspector.queueOf.selector,
            Inspector.groupAt.selector,
            Inspector.checkpointAt.selector,
            Inspector.committeeOf.selector,
            Inspector.electorateOf.selector
        ];
        for (uint256 i; i < views.length; ++i) {
            vm.mockFunction(made[2], inspector, abi.encodePacked(views[i]));
        }
    }

    function createShipped(address admin, string memory name, bytes memory arguments) private {
        string memory json = vm.readFile(string.concat("bgfl/chain/artifacts/", name, ".json"));
        bytes memory code = bytes.concat(vm.parseJsonBytes(json, ".bytecode"), arguments);
        vm.prank(admin);
        create(code);
    }
}

function create(bytes memory code) returns (address made) {
    assembly {
        made := create(0, add(code, 32), mload(code))
    }
    require(made != address(0), "not deployed");
}

/// The shipped contracts and a task on them. The test is the administrator, and `node(n)` holds seat n.
/// Unless `employer` says otherwise each node is an organisation, whose number is then its seat's.
abstract contract Fixture {
    Consortium consortium;
    TaskRelease release;
    GlobalAggregation aggregation;
    Inspector inspector;
    uint32 task;
    bytes32 specification = "specification"; // seeds the draws
    Rules rules = Rules(100, 0, 0, 60, 10, NO_TARGET, CreditRule.Verdicts, true);
    TaskRelease.Requirements needs = TaskRelease.Requirements(0, 100, 0, 1, 30);
    mapping(uint256 seat => string) employer;

    function deploy(uint32 earlierTasks) internal {
        address[3] memory made =
            Deployer(create(vm.getCode("Fixture.sol:Deployer"))).deploy(address(this), earlierTasks);
        (consortium, release) = (Consortium(made[0]), TaskRelease(made[1]));
        (aggregation, inspector) = (GlobalAggregation(made[2]), Inspector(made[2]));
        admit(PUBLISHER, 2);
        admit(OTHER_PUBLISHER, 2);
        admit(AUDITOR, 4);
    }

    function node(uint256 seat) internal pure returns (address) {
        return address(uint160(0x10000 + seat));
    }

    function admission(address account, uint8 roles) internal view returns (Consortium.Admission[] memory list) {
        list = new Consortium.Admission[](1);
        list[0] = Consortium.Admission(account, roles, "key", "name", employer[uint160(account) ^ 0x10000]);
    }

    function admit(address account, uint8 roles) internal {
        consortium.admit(admission(account, roles));
    }

    function announce(uint256 seat, string memory endpoint) internal {
        vm.prank(node(seat));
        consortium.announce(endpoint, "key");
    }

    function offer() internal view returns (TaskRelease.Offer memory) {
        return TaskRelease.Offer(specification, "validation", Model("initial", "initial"), 0, new address[](0), "{}");
    }

    function publish() internal {
        vm.prank(PUBLISHER);
        task = release.publish(offer(), needs, rules);
    }

    function claim(uint32 rows) internal pure returns (TaskRelease.Claim memory) {
        return TaskRelease.Claim(rows, 10, 100, 0, 0, false);
    }

    /// Admits a reachable node and has it join.
    function recruit(uint256 seat, TaskRelease.Claim memory offered) internal {
        admit(node(seat), 1);
        announce(seat, "http://node");
        vm.prank(node(seat));
        release.join(task, offered);
    }

    function openTask(uint256 nodes) internal {
        publish();
        for (uint256 seat = 1; seat <= nodes; ++seat) {
            recruit(seat, claim(100));
        }
    }

    /// Groups of consecutive seats, each led by its first. Group g lies at x = g².
    function plans(uint256 groups, uint256 size) internal pure returns (TaskRelease.GroupPlan[] memory list) {
        list = new TaskRelease.GroupPlan[](groups);
        for (uint256 i; i < groups; ++i) {
            list[i].x = int32(uint32((i + 1) ** 2));
            list[i].members = new TaskRelease.Pick[](size);
            for (uint256 j; j < size; ++j) {
                list[i].members[j] = TaskRelease.Pick(node(i * size + j + 1), "sealed");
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

    function enrol(uint256 seat, uint16 id) internal {
        vm.prank(PUBLISHER);
        release.enrol(task, node(seat), id, "sealed");
    }

    function seatAt(uint16 seat) internal view returns (Seat memory) {
        return aggregation.seatAt(task, seat);
    }

    function groupAt(uint16 id) internal view returns (Group memory) {
        return inspector.groupAt(task, id);
    }

    function poll() internal view returns (Poll memory) {
        return inspector.pollOf(task);
    }

    function committee() internal view returns (uint16[7] memory) {
        return inspector.committeeOf(task);
    }

    function progress() internal view returns (Progress memory) {
        return aggregation.progressOf(task);
    }

    function judge(uint16 seat, Verdict verdict) internal pure returns (bytes memory) {
        return abi.encodePacked(seat, verdict, uint8(125), uint8(0));
    }

    function judgeAll(uint16 id, Verdict verdict) internal view returns (bytes memory judgements) {
        for (uint16 seat = inspector.totalsOf(task).seats; seat > 0; --seat) {
            if (seatAt(seat).group == id) judgements = bytes.concat(judge(seat, verdict), judgements);
        }
    }

    function submit(uint16 id, uint96 weight, bytes memory judgements) internal {
        Group memory group = groupAt(id);
        vm.prank(node(group.leader));
        aggregation.submit(task, id, group.turn, "record", "change", weight, judgements);
    }

    function submit(uint16 id) internal {
        submit(id, ALL, judgeAll(id, Verdict.Neutral));
    }

    function right(int56 score) internal pure returns (Ballot memory) {
        return Ballot(Outcome.Accepted, Model("right", "right"), score);
    }

    function wrong(int56 score) internal pure returns (Ballot memory) {
        return Ballot(Outcome.Accepted, Model("wrong", "wrong"), score);
    }

    function bare(Outcome choice) internal pure returns (Ballot memory ballot) {
        ballot.choice = choice;
    }

    function vote(uint16 seat, Ballot memory ballot) internal {
        uint32 number = poll().number;
        vm.prank(node(seat));
        aggregation.vote(task, number, seat, ballot, "");
    }

    function voteEach(uint16 first, uint16 last, Ballot memory ballot) internal {
        for (uint16 seat = first; seat <= last; ++seat) {
            vote(seat, ballot);
        }
    }

    function isOpen(uint32 number) internal view returns (bool) {
        Poll memory open = poll();
        return open.number == number && open.subject != Subject.None;
    }

    /// The seats from `first` on vote as one until the open poll is decided.
    function decide(uint16 first, Ballot memory ballot) internal {
        for (uint32 number = poll().number; isOpen(number); ++first) {
            vote(first, ballot);
        }
    }

    function accept(uint16 id, int56 score) internal {
        submit(id);
        decide(1, right(score));
    }

    /// Four of the committee vote, which is enough if nobody objects.
    function sign(Ballot memory ballot) internal returns (uint16[7] memory members) {
        members = committee();
        for (uint256 i; i < 4; ++i) {
            vote(members[i], ballot);
        }
    }

    function dispute(uint16 seat, uint32 place, Outcome choice) internal {
        uint32 submission = inspector.checkpointAt(task, place).submission;
        vm.prank(node(seat));
        aggregation.dispute(task, place, submission, seat, choice, "");
    }

    function waitUntil(uint256 time) internal {
        if (time > vm.getBlockTimestamp()) vm.warp(time);
    }

    function expireVote() internal {
        Poll memory open = poll();
        waitUntil(open.deadline);
        vm.prank(node(1));
        aggregation.expireVote(task, open.number);
    }

    function expireTurn(uint16 id) internal {
        Group memory group = groupAt(id);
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
    }

    function text(uint256 length) internal pure returns (string memory) {
        return string(new bytes(length));
    }
}

abstract contract Deployed is Fixture {
    function setUp() public {
        deploy(0);
    }
}
