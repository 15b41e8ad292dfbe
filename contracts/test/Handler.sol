// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.30;

import "./Fixture.sol";

/// Plays every participant, honest or not, in any order. A call may be refused by name, but may never panic.
/// What must hold across one action is checked here; what must hold between actions is in Invariants.t.sol.
contract Handler is Fixture {
    uint16 constant MAX_SEATS = 12;

    modifier action(bool mayMoveCredit) {
        uint32 head = progress().head;
        Seat[] memory before = aggregation.seatsOf(task);
        _;
        require(progress().head == head || (mayMoveCredit && progress().head == head + 1), "one version a vote");
        Seat[] memory seats = aggregation.seatsOf(task);
        for (uint256 i; !mayMoveCredit && i < before.length; ++i) {
            same(seats[i].credit, before[i].credit, "only a decided vote moves credit");
        }
        if (!progress().running) begin(before.length + head);
    }

    constructor() {
        deploy();
        rules.rounds = 12;
        begin(7);
    }

    function world() external view returns (TaskRelease, GlobalAggregation, uint32) {
        return (release, aggregation, task);
    }

    function restart(uint256 shape) external {
        if (progress().counted > 0) return;
        cancel();
        begin(shape);
    }

    /// Judges its own members and now and then a stranger.
    function submitAny(uint16 id, uint96 weight, uint256 verdicts) public action(false) {
        Runs.Group memory group = groupAt(id = anyGroup(id));
        Seat[] memory seats = aggregation.seatsOf(task);
        bytes memory judgements;
        for (uint16 i; i < seats.length; ++i) {
            uint256 bits = uint256(keccak256(abi.encode(verdicts, i)));
            if (seats[i].group != id && bits % 16 != 0) continue;
            judgements = bytes.concat(judgements, judge(i + 1, Verdict((bits >> 4) % 4)));
        }
        if (weight % 4 != 0) weight = weight % 4 == 1 ? ALL : weight % 1e8;
        else weight = 0;
        attempt(group.leader, abi.encodeCall(aggregation.submit, (task, id, group.turn, "", "", weight, judgements)));
    }

    function voteAlone(uint16 seat, uint8 choice, int56 score) external action(true) {
        uint16 member = committee()[seat % 7];
        cast(member == 0 ? anySeat(seat) : member, poll().submission, choice % 4, score);
    }

    /// Most votes are honest, or the task would never get anywhere.
    function voteTogether(uint16 id, uint8 choice, int56 score) external {
        if (poll().submission == 0) submitAny(id, 1, choice);
        everyoneVotes(choice % 8 < 3 ? choice % 8 : 0, score);
    }

    function expireAnyVote(uint8 choice) external action(true) {
        waitUntil(poll().deadline);
        attempt(1, abi.encodeCall(aggregation.expireVote, (task, poll().submission, ballotOf(choice % 4))));
    }

    function expireAnyTurn(uint16 id) external action(false) {
        Runs.Group memory group = groupAt(id = anyGroup(id));
        waitUntil(group.deadline);
        attempt(1, abi.encodeCall(aggregation.expireTurn, (task, id, group.turn)));
    }

    function complainAny(uint16 seat) external action(false) {
        seat = anySeat(seat);
        attempt(seat, abi.encodeCall(aggregation.complain, (task, seat, groupAt(seatAt(seat).group).turn)));
    }

    function moveAny(uint16 seat, uint16 to) external action(false) {
        seat = anySeat(seat);
        attempt(seat, abi.encodeCall(aggregation.move, (task, seat, to % (totals().groups + 1))));
    }

    function enrolNewcomer(uint32 rows, uint16 id) external action(false) {
        uint16 seat = totals().seats + 1;
        if (seat > MAX_SEATS || groupAt(id = anyGroup(id)).merged) return;
        recruit(seat, rows == 0 ? 1 : rows);
        vm.prank(PUBLISHER);
        release.enrol(task, node(seat), id, "sealed");
    }

    /// Node 1 is spared, so that somebody can always enforce a deadline.
    function revokeOrReadmit(uint16 seat) external action(false) {
        if ((seat = anySeat(seat)) == 1) return;
        if (!consortium.isNode(node(seat))) return admit(node(seat), 1);
        consortium.revoke(node(seat));
        attempt(1, abi.encodeCall(aggregation.move, (task, seat, 0)));
    }

    /// Whatever has happened, one node that only enforces deadlines empties the queue.
    function drainQueue() external {
        for (uint256 i; progress().running && poll().submission != 0; ++i) {
            require(i < 2 * MAX_SEATS, "the queue is stuck");
            uint32 submission = poll().submission;
            waitUntil(poll().deadline);
            for (uint8 choice; choice < 4; ++choice) {
                attempt(1, abi.encodeCall(aggregation.expireVote, (task, submission, ballotOf(choice))));
            }
        }
    }

    function begin(uint256 shape) private {
        uint8[2][6] memory groupsAndSize = [[1, 2], [3, 3], [9, 1], [2, 4], [4, 2], [1, 5]];
        rules.creditRule = CreditRule((shape / 6) % 3);
        runTask(groupsAndSize[shape % 6][0], groupsAndSize[shape % 6][1]);
    }

    function everyoneVotes(uint8 choice, int56 score) private action(true) {
        uint32 submission = poll().submission;
        for (uint16 seat = totals().seats; seat > 0; --seat) {
            cast(seat, submission, choice, score);
        }
    }

    function cast(uint16 seat, uint32 submission, uint8 choice, int56 score) private {
        attempt(seat, abi.encodeCall(aggregation.vote, (task, submission, seat, ballotOf(choice), score / 2, "")));
    }

    function attempt(uint16 seat, bytes memory data) private {
        vm.prank(node(seat));
        (bool done, bytes memory reason) = address(aggregation).call(data);
        require(done || reason.length == 4, "reverted with no named error");
    }

    /// The three choices, or acceptance of another model.
    function ballotOf(uint8 choice) private pure returns (GlobalAggregation.Ballot memory) {
        return choice < 3 ? ballot(Outcome(choice)) : GlobalAggregation.Ballot(Outcome.Accepted, Model("other", ""));
    }

    function anySeat(uint16 seed) private view returns (uint16) {
        return seed % totals().seats + 1;
    }

    function anyGroup(uint16 seed) private view returns (uint16) {
        return seed % totals().groups + 1;
    }

    function totals() private view returns (Runs.Totals memory) {
        return aggregation.totalsOf(task);
    }
}
