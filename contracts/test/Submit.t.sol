// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.30;

import "./Fixture.sol";

contract SubmitTest is Deployed {
    function submitRefused(uint16 seat, uint16 id, uint32 turn, bytes memory judgements, bytes4 selector) private {
        refused(node(seat), selector);
        aggregation.submit(task, id, turn, "", "", ALL, judgements);
    }

    function test_refusesTheWrongCallerGroupOrTurn() public {
        runTask(1, 3);
        submitRefused(2, 1, 1, "", Submissions.NotLeader.selector);
        submitRefused(1, 2, 1, "", Groups.NoSuchGroup.selector);
        submitRefused(1, 1, 2, "", Groups.WrongTurn.selector);
        submit(1);
        submitRefused(1, 1, 1, "", Groups.SubmissionPending.selector);
    }

    function test_refusesMalformedJudgements() public {
        runTask(1, 3);
        bytes[7] memory bad;
        bad[0] = hex"00010100";
        bad[1] = hex"0000010000";
        bad[2] = hex"0004010000";
        bad[3] = hex"0001040000";
        bad[4] = hex"000101fb00";
        bad[5] = hex"00010100000001010000";
        bad[6] = hex"00020100000001010000";
        for (uint256 i; i < bad.length; ++i) {
            submitRefused(1, 1, 1, bad[i], Submissions.BadJudgements.selector);
        }
    }

    function test_weightIsCappedAtWhatThosePresentHold() public {
        runTask(1, 3);
        submit(1, ALL, bytes.concat(judge(1, Verdict.Neutral), judge(2, Verdict.Absent), judge(3, Verdict.Helpful)));
        same(groupAt(1).offeredWeight, 2 * 100 * 250_000, "weight");
    }

    function test_submissionsAreVotedOnInOrderWithTheirShare() public {
        runTask(3, 1);
        submit(3);
        submit(1, 12_500_000, judge(1, Verdict.Neutral));
        submit(2);
        vote(1, right(1));
        vm.expectEmit();
        emit Submissions.Proposed(task, 2, 200_000);
        vote(2, right(1));
        decide(1, right(2));
        same(inspector.queueOf(task).front, 2, "front");
    }

    function test_verdictsMoveCreditAndTheOffice() public {
        runTask(1, 3);
        submit(1, ALL, bytes.concat(judge(1, Verdict.Harmful), judge(2, Verdict.Absent), judge(3, Verdict.Helpful)));
        decide(1, right(1));
        same(seatAt(1).credit, 350_000, "harmful");
        same(seatAt(2).credit, HALF, "absent");
        same(seatAt(3).credit, 600_000, "helpful");
        same(groupAt(1).leader, 3, "leader");
    }

    function test_noWeightMovesCreditButMakesNoVersion() public {
        runTask(1, 3);
        submit(1, 0, judge(2, Verdict.Harmful));
        decide(1, right(1));
        same(progress().head, 0, "head");
        same(seatAt(2).credit, 350_000, "credit");
    }
}
