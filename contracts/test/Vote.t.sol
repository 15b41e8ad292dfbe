// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.30;

import "./Fixture.sol";

contract VoteTest is Deployed {
    function voteRefused(uint16 caller, uint16 seat, uint32 number, Ballot memory ballot, bytes4 selector) private {
        refused(node(caller), selector);
        aggregation.vote(task, number, seat, ballot, "");
    }

    function test_refusals() public {
        runTask(1, 5);
        move(5, 0);
        voteRefused(1, 1, 0, right(1), Polls.NotUnderVote.selector);
        submit(1);
        voteRefused(1, 1, 2, right(1), Polls.NotUnderVote.selector);
        voteRefused(1, 2, 1, right(1), Runs.NotYourSeat.selector);
        voteRefused(5, 5, 1, right(1), Runs.NotAMember.selector);
        voteRefused(1, 1, 1, bare(Outcome.Discarded), Polls.BadBallot.selector);
        voteRefused(1, 1, 1, right(NO_TARGET), Polls.BadBallot.selector);
        refused(node(1), TextTooLong.selector);
        aggregation.vote(task, 1, 1, right(1), text(257));
        vote(1, right(1));
        voteRefused(1, 1, 1, right(1), Runs.AlreadyDone.selector);
    }

    function test_anOrganisationVotesOnceAndPaysWithEverySeat() public {
        (employer[3], employer[4], employer[5]) = ("large", "large", "large");
        runTask(1, 5);
        submit(1);
        vote(4, wrong(1));
        voteRefused(5, 5, 1, wrong(1), Runs.AlreadyDone.selector);
        voteEach(1, 2, right(1));
        require(aggregation.versionAt(task, 1).digest == "right");
        for (uint16 seat = 3; seat <= 5; ++seat) {
            same(seatAt(seat).credit, HALF / 4, "credit");
        }
    }

    function test_halfIsNoMajority() public {
        runTask(1, 4);
        submit(1);
        voteEach(1, 2, right(1));
        same(progress().head, 0, "two of four");
        vote(3, right(1));
        same(progress().head, 1, "three of four");
    }

    function test_aRefusedLeaderPaysAndNeverLeadsAgain() public {
        runTask(1, 3);
        submit(1);
        voteEach(2, 3, bare(Outcome.Refused));
        same(seatAt(1).credit, HALF / 4, "credit");
        require(!seatAt(1).mayLead && groupAt(1).leader == 2 && progress().head == 0);
    }

    function test_missingFilesAndCloseScoresCostNoCredit() public {
        runTask(1, 5);
        submit(1);
        vote(4, bare(Outcome.Expired));
        vote(5, right(905_000));
        decide(1, right(900_000));
        submit(1);
        vote(5, right(1));
        decide(1, bare(Outcome.Expired));
        for (uint16 seat = 1; seat <= 5; ++seat) {
            same(seatAt(seat).credit, HALF, "credit");
        }
        same(seatAt(1).lapses, 1, "lapses");
    }

    function test_theBestVersionMayBeAnEarlierOneOrTheFirst() public {
        runTask(1, 3);
        accept(1, -1);
        same(progress().best, 0, "the initial model");
        accept(1, 7);
        accept(1, 7);
        accept(1, 6);
        same(progress().best, 3, "the later of equals");
        require(aggregation.versionAt(task, 1).cid == "right" && aggregation.versionAt(task, 5).cid == 0);
    }

    function test_fourOfACommitteeAcceptUnlessAnybodyObjects() public {
        runTask(3, 5);
        submit(1);
        sign(right(1));
        same(progress().head, 1, "unopposed");
        submit(2);
        vote(committee()[6], bare(Outcome.Expired));
        sign(right(1));
        require(poll().widened && progress().head == 1, "opposed");
    }

    function test_aCommitteeCannotRefuse() public {
        runTask(3, 5);
        submit(1);
        sign(bare(Outcome.Refused));
        require(isOpen(1) && !seatAt(1).penalised);
    }

    function test_thoseOffTheCommitteeNeedAMajority() public {
        runTask(3, 5);
        submit(1);
        bool[16] memory isDrawn;
        for (uint256 i; i < 7; ++i) {
            isDrawn[committee()[i]] = true;
        }
        for (uint16 seat = 1; seat <= 15; ++seat) {
            if (isDrawn[seat]) continue;
            same(progress().head, 0, "fewer than eight");
            vote(seat, right(1));
        }
        same(progress().head, 1, "eight of fifteen");
    }
}
