// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.30;

import "./Fixture.sol";

contract DisputeTest is Deployed {
    function disputeRefused(uint16 seat, uint32 place, uint32 submission, Outcome choice, bytes4 selector) private {
        refused(node(seat), selector);
        aggregation.dispute(task, place, submission, seat, choice, "");
    }

    /// Eight of fifteen organisations, the disputer among them, and none of them a signer.
    function outvote(uint16[7] memory signers, uint32 place, Outcome choice) private {
        bool isRaised;
        for (uint16 seat = 1; !isRaised || poll().subject == Subject.Dispute; ++seat) {
            if (seat == signers[0] || seat == signers[1] || seat == signers[2] || seat == signers[3]) continue;
            if (isRaised) vote(seat, bare(choice));
            else dispute(seat, place, choice);
            isRaised = true;
        }
    }

    function test_refusals() public {
        runTask(1, 5);
        accept(1, 1);
        bytes4 why = GlobalAggregation.NotDisputable.selector;
        disputeRefused(5, 0, 0, Outcome.Refused, why);
        disputeRefused(5, 2, 0, Outcome.Refused, why);
        disputeRefused(5, 1, 2, Outcome.Refused, why);
        disputeRefused(5, 1, 1, Outcome.Accepted, Polls.BadBallot.selector);
        disputeRefused(5, 1, 1, Outcome.Discarded, Polls.BadBallot.selector);
        dispute(5, 1, Outcome.Refused);
        disputeRefused(4, 1, 1, Outcome.Refused, GlobalAggregation.DisputeOpen.selector);
        decide(1, right(1));
        disputeRefused(4, 1, 1, Outcome.Refused, why);
    }

    function test_aLoserPaysAndTheQueueGoesOn() public {
        runTask(1, 5);
        accept(1, 1);
        submit(1);
        dispute(5, 1, Outcome.Refused);
        decide(1, right(1));
        same(seatAt(5).credit, HALF / 4, "credit");
        decide(1, right(2));
        same(progress().head, 2, "head");
    }

    function test_anOrganisationLosesThreeAtMost() public {
        runTask(1, 5);
        accept(1, 1);
        for (uint256 i; i < 3; ++i) {
            dispute(5, 1, Outcome.Expired);
            vote(4, bare(Outcome.Refused));
            expireVote();
        }
        same(progress().head, 1, "two of five undo nothing");
        disputeRefused(5, 1, 1, Outcome.Expired, GlobalAggregation.TooManyDisputes.selector);
    }

    function test_filesThatACommitteeSuppliesLateUseUpNoDisputes() public {
        runTask(3, 5);
        for (uint32 place = 1; place <= 4; ++place) {
            submit(1);
            sign(right(1));
            dispute(15, place, Outcome.Expired);
            decide(1, right(1));
        }
        submit(1);
        sign(wrong(1));
        dispute(15, 5, Outcome.Refused);
        decide(1, bare(Outcome.Refused));
        same(progress().head, 4, "head");
    }

    function test_onlyTheFirstCallForFilesIsFree() public {
        runTask(3, 5);
        submit(1);
        sign(right(1));
        for (uint256 i; i < 4; ++i) {
            dispute(15, 1, Outcome.Expired);
            expireVote();
        }
        disputeRefused(15, 1, 1, Outcome.Expired, GlobalAggregation.TooManyDisputes.selector);
    }

    function test_undoingDropsAllThatWasBuiltOnTheVersion() public {
        runTask(3, 5);
        accept(1, 5);
        submit(2);
        uint16[7] memory signers = sign(wrong(900));
        accept(3, 950);
        submit(1);
        same(progress().rounds, 1, "rounds before");
        outvote(signers, 2, Outcome.Refused);
        Progress memory now_ = progress();
        require(now_.head == 1 && now_.best == 1 && now_.bestScore == 5 && now_.rounds == 0 && now_.accepted == 1);
        require(aggregation.versionAt(task, 2).cid == 0 && poll().subject == Subject.None);
        for (uint16 id = 1; id <= 3; ++id) {
            require(groupAt(id).submission == 0 && groupAt(id).base == 1, "a new turn");
        }
        for (uint256 i; i < 7; ++i) {
            same(seatAt(signers[i]).credit, i < 4 ? HALF / 4 : HALF, "only signers pay");
            for (uint256 j; j < 4; ++j) {
                require(committee()[i] != signers[j], "a signer is drawn again");
            }
        }
        accept(2, 6);
        require(aggregation.versionAt(task, 2).cid == "right");
    }

    function test_lostFilesCostTheSignersNoCredit() public {
        runTask(3, 5);
        submit(1);
        uint16[7] memory signers = sign(right(1));
        outvote(signers, 1, Outcome.Expired);
        same(progress().head, 0, "head");
        same(seatAt(signers[0]).credit, HALF, "credit");
    }

    function test_aSignerThatAlsoUpholdsPaysOnce() public {
        runTask(3, 5);
        submit(1);
        uint16[7] memory signers = sign(wrong(1));
        dispute(signers[6], 1, Outcome.Refused);
        vote(signers[0], right(0));
        for (uint16 seat = 1; progress().head == 1; ++seat) {
            if (seat != signers[0] && seat != signers[6]) vote(seat, bare(Outcome.Refused));
        }
        same(seatAt(signers[0]).credit, HALF / 4, "credit");
    }

    function test_aSignerOfAnotherModelIsNotBlamed() public {
        runTask(3, 5);
        submit(1);
        uint16 signer = committee()[0];
        vote(signer, right(1));
        expireVote();
        for (uint16 seat = 1; progress().head == 0; ++seat) {
            if (seat != signer) vote(seat, wrong(1));
        }
        uint24 credit = seatAt(signer).credit;
        dispute(15, 1, Outcome.Refused);
        decide(1, bare(Outcome.Refused));
        same(seatAt(signer).credit, credit, "credit");
    }

    function test_splitObjectionsStillUndo() public {
        runTask(1, 5);
        accept(1, 1);
        dispute(3, 1, Outcome.Refused);
        voteEach(4, 5, bare(Outcome.Expired));
        expireVote();
        same(progress().head, 0, "head");
    }

    function test_onlyTheCreditThatUndoneVerdictsTookComesBack() public {
        runTask(1, 3);
        for (uint256 i; i < 3; ++i) {
            submit(1, ALL, bytes.concat(judge(1, Verdict.Neutral), judge(2, Verdict.Harmful)));
            decide(1, right(1));
        }
        dispute(2, 2, Outcome.Refused);
        vote(3, bare(Outcome.Refused));
        same(seatAt(2).credit, 350_000, "credit");
    }

    function test_undoneAbsencesCostNoGroupItsLeader() public {
        runTask(3, 5);
        submit(1, ALL, bytes.concat(judge(1, Verdict.Neutral), judgeAll(2, Verdict.Absent)));
        outvote(sign(wrong(1)), 1, Outcome.Expired);
        same(groupAt(2).leader, 6, "leader");
    }

    function test_aBurstOfVerdictsDoesNotMakeUndoingDearer() public {
        uint256[2] memory gas;
        for (uint256 i; i < 2; ++i) {
            runTask(3, 5);
            for (uint256 j; j < 2 + 40 * i; ++j) {
                submit(1, ALL, judgeAll(2, j % 2 == 0 ? Verdict.Harmful : Verdict.Helpful));
                sign(wrong(1));
            }
            dispute(15, 1, Outcome.Expired);
            voteEach(1, 7, bare(Outcome.Expired));
            gas[i] = vm.lastCallGas().gasTotalUsed;
            same(seatAt(6).credit, HALF, "credit");
        }
        require(gas[1] < gas[0] * 11 / 10, "dearer");
    }
}
