// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.30;

import "./Fixture.sol";

contract SubmitTest is Deployed {
    function submitRefused(uint16 seat, uint16 id, uint32 turn, bytes memory judgements, bytes4 selector) private {
        refused(node(seat), selector);
        aggregation.submit(task, id, turn, "record", "change", ALL, judgements);
    }

    function test_refusesAllButTheLeaderInItsTurn() public {
        runTask(2, 2);
        submitRefused(1, 0, 1, "", Groups.NoSuchGroup.selector);
        submitRefused(1, 3, 1, "", Groups.NoSuchGroup.selector);
        submitRefused(1, 1, 2, "", Groups.WrongTurn.selector);
        submitRefused(2, 1, 1, "", GlobalAggregation.NotLeader.selector);
        submitRefused(3, 1, 1, "", GlobalAggregation.NotLeader.selector);
        submit(1);
        submitRefused(1, 1, 1, "", Groups.SubmissionPending.selector);
        decide(Outcome.Accepted, 0);
        submitRefused(1, 1, 1, "", Groups.WrongTurn.selector);
    }

    function test_refusesMalformedJudgements() public {
        runTask(1, 2);
        bytes[7] memory malformed = [
            bytes(hex"00010100"), // cut short
            hex"0000010000", // seat 0
            hex"0003010000", // no such seat
            hex"00010100000001010000", // a seat twice
            hex"00020100000001010000", // out of order
            hex"0001040000", // no such verdict
            hex"000101fb00" // a mark above 250
        ];
        for (uint256 i; i < malformed.length; ++i) {
            submitRefused(1, 1, 1, malformed[i], GlobalAggregation.BadJudgements.selector);
        }
    }

    function testFuzz_capsWeightAtWhatThePresentMembersHold(uint32 weight) public {
        runTask(1, 2);
        submit(1, weight, bytes.concat(judge(1, Verdict.Helpful), judge(2, Verdict.Absent)));
        same(groupAt(1).offeredWeight, weight < 25e6 ? weight : 25e6, "weight");
    }

    function test_queuesInOrderAndStalenessWithinARoundIsFree() public {
        runTask(4, 2);
        uint16[4] memory order = [uint16(3), 1, 4, 2];
        for (uint256 i; i < 4; ++i) {
            submit(order[i]);
        }
        for (uint256 i; i < 4; ++i) {
            same(aggregation.totalsOf(task).front, order[i], "front");
            same(poll().alpha, 250_000, "alpha");
            decide(Outcome.Accepted, 0);
        }
        same(poll().submission, 0, "queue empty");
    }

    function test_dampsAFastGroupAndLiftsASlowOne() public {
        runTask(2, 2);
        uint24[3] memory alphas = [uint24(500_000), 250_000, 333_333];
        for (uint256 i; i < 3; ++i) {
            submit(1);
            same(poll().alpha, alphas[i], "fast");
            decide(Outcome.Accepted, 0);
        }
        submit(2);
        same(poll().alpha, 750_000, "share 1/2, pace 2, freshness 3/4");
    }

    function test_aStalledGroupLeavesItsShareToTheRest() public {
        runTask(2, 2);
        expireTurn(2);
        submit(1);
        same(poll().alpha, ONE, "alpha");
    }

    function test_noWeightMovesCreditAndCountsOnceARound() public {
        runTask(2, 2);
        for (uint256 i; i < 2; ++i) {
            submit(1, 0, judgeAll(1, Verdict.Harmful));
            same(poll().alpha, 0, "alpha");
            decide(Outcome.Accepted, 0);
        }
        same(progress().head, 0, "head");
        same(progress().counted, 1, "counted");
        same(seatAt(2).credit, 245_000, "credit");
    }
}
