// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.30;

import "./Fixture.sol";

contract VoteTest is Deployed {
    function voteRefused(uint16 seat, uint32 submission, Outcome choice, bytes4 selector) private {
        refused(node(seat), selector);
        aggregation.vote(task, submission, seat, ballot(choice), 0, "");
    }

    function test_refusesWhatIsNotUnderVote() public {
        runTask(3, 2);
        voteRefused(1, 0, Outcome.Accepted, GlobalAggregation.NotUnderVote.selector);
        submit(1);
        submit(2);
        voteRefused(1, 2, Outcome.Accepted, GlobalAggregation.NotUnderVote.selector);
        decide(Outcome.Accepted, 0);
        voteRefused(5, 1, Outcome.Accepted, GlobalAggregation.NotUnderVote.selector);
    }

    function test_refusesABadBallot() public {
        runTask(3, 2);
        submit(1);
        voteRefused(1, 1, Outcome.Discarded, GlobalAggregation.BadBallot.selector);
        refused(node(1), TextTooLong.selector);
        aggregation.vote(task, 1, 1, ballot(Outcome.Refused), 0, text(257));
        refused(node(1), Runs.NotYourSeat.selector);
        aggregation.vote(task, 1, 3, ballot(Outcome.Refused), 0, "");
    }

    function test_refusesNonVotersAndSecondVotes() public {
        runTask(3, 2);
        submit(1);
        voteRefused(2, 1, Outcome.Accepted, GlobalAggregation.NotVoter.selector);
        vote(1, Outcome.Accepted, 0);
        voteRefused(1, 1, Outcome.Refused, Runs.AlreadyDone.selector);
        expireVote(Outcome.Accepted);
        voteRefused(1, 1, Outcome.Accepted, Runs.AlreadyDone.selector);
        vote(2, Outcome.Accepted, 0);
        move(2, 3);
        voteRefused(2, 1, Outcome.Accepted, Runs.AlreadyDone.selector);
        move(4, 0);
        voteRefused(4, 1, Outcome.Accepted, GlobalAggregation.NotVoter.selector);
    }

    function test_aMajorityMakesAVersionMovesCreditAndElects() public {
        runTask(3, 3);
        submit(1, ALL, bytes.concat(judge(1, Verdict.Harmful), judge(2, Verdict.Absent), judge(3, Verdict.Helpful)));
        vote(1, Outcome.Accepted, 9);
        same(progress().head, 0, "one vote of three");
        vote(4, Outcome.Accepted, 7);
        require(aggregation.versionAt(task, 1).digest == "digest" && progress().bestScore == 7);
        same(seatAt(1).credit, 350_000, "harmful");
        same(seatAt(2).credit, HALF, "absent");
        same(seatAt(3).credit, 600_000, "helpful");
        same(groupAt(1).leader, 3, "leader");
        same(groupAt(1).base, 1, "base");
    }

    function test_aRefusalPenalisesTheLeader() public {
        runTask(3, 2);
        submit(3, ALL, judgeAll(3, Verdict.Helpful));
        decide(Outcome.Refused, 0);
        same(seatAt(5).credit, 125_000, "leader");
        same(seatAt(6).credit, HALF, "member");
        require(!seatAt(5).mayLead && progress().head == 0 && progress().counted == 1);
    }

    function test_aRefusedLeaderKeepsNoOfficeElsewhere() public {
        runTask(3, 2);
        submit(3);
        move(5, 2);
        move(4, 1);
        move(3, 1);
        same(groupAt(2).leader, 5, "elected while its submission waits");
        decide(Outcome.Refused, 0);
        same(groupAt(2).leader, 0, "deposed");
    }

    function test_dissentCostsCreditAndOfficeButFailingToFetchDoesNot() public {
        runTask(5, 2);
        submit(1);
        vote(7, Outcome.Refused, 0);
        vote(9, Outcome.Expired, 0);
        decide(Outcome.Accepted, 0);
        same(seatAt(7).credit, 125_000, "dissenter");
        same(groupAt(4).leader, 8, "its office");
        same(seatAt(9).credit, HALF, "could not fetch");
    }

    function test_unfetchableDataCostsOfficeButNoCredit() public {
        runTask(3, 2);
        submit(3);
        vote(5, Outcome.Accepted, 0);
        decide(Outcome.Expired, 0);
        same(seatAt(5).credit, HALF, "credit");
        same(groupAt(3).leader, 6, "leader");
    }

    function test_votesForDifferentModelsDoNotAddUp() public {
        runTask(1, 2);
        submit(1);
        vote(1, Outcome.Accepted, 0);
        vm.prank(node(2));
        aggregation.vote(task, 1, 2, GlobalAggregation.Ballot(Outcome.Accepted, Model("cid", "other")), 0, "");
        require(poll().plenary && progress().head == 0);
    }

    function test_theCommitteeIsToppedUpToThreeByCredit() public {
        openTask(6);
        TaskRelease.GroupPlan[] memory list = plans(2, 3);
        (list[1].members[0].credit, list[1].members[2].credit) = (700_000, 600_000);
        form(list);
        submit(1);
        require(keccak256(abi.encode(committee())) == keccak256(abi.encode([1, 4, 6, 0, 0, 0, 0])));
    }

    function test_theCommitteeIsCappedAtSevenByCredit() public {
        openTask(9);
        TaskRelease.GroupPlan[] memory list = plans(9, 1);
        (list[1].members[0].credit, list[4].members[0].credit) = (100_000, 200_000);
        form(list);
        submit(2);
        require(keccak256(abi.encode(committee())) == keccak256(abi.encode([1, 8, 3, 4, 9, 6, 7])));
    }

    function test_aLeaderThatLeavesItsGroupSitsForItNoLonger() public {
        runTask(4, 2);
        submit(1);
        submit(2);
        move(3, 1);
        decide(Outcome.Accepted, 0);
        require(keccak256(abi.encode(committee())) == keccak256(abi.encode([1, 5, 7, 0, 0, 0, 0])));
    }

    function test_onlyTheBestVersionIsStored() public {
        runTask(1, 2);
        accept(1, 5);
        accept(1, 4);
        require(aggregation.versionAt(task, 1).cid == "cid" && aggregation.versionAt(task, 2).cid == 0);
    }

    function test_aLeaderCannotBecomeItsOwnJudge() public {
        runTask(1, 3);
        submit(1, ALL, bytes.concat(judge(1, Verdict.Neutral), judge(2, Verdict.Absent), judge(3, Verdict.Absent)));
        decide(Outcome.Accepted, 0);
        submit(1);
        vote(1, Outcome.Accepted, 0);
        vote(2, Outcome.Refused, 0);
        vote(3, Outcome.Refused, 0);
        require(progress().head == 1 && !seatAt(1).mayLead);
    }

    function test_theSurvivorOfTwoNodesDoesNotWait() public {
        runTask(1, 2);
        expireTurn(1);
        submit(1);
        vote(2, Outcome.Accepted, 0);
        same(progress().head, 1, "head");
    }

    function test_aMinorityCannotWinByVotingAndLeaving() public {
        runTask(1, 7);
        submit(1);
        expireVote(Outcome.Accepted);
        for (uint16 seat = 5; seat <= 7; ++seat) {
            vote(seat, Outcome.Refused, 0);
            move(seat, 0);
        }
        for (uint16 seat = 1; seat <= 4; ++seat) {
            vote(seat, Outcome.Accepted, 0);
        }
        same(progress().head, 1, "head");
    }

    function testFuzz_theScoreIsTheLowerMedian(int56[4] memory scores, uint8 size) public {
        runTask(size % 7 + 1, 1);
        uint16 majority = (size % 7 + 1) / 2 + 1;
        submit(1);
        for (uint16 i; i < majority; ++i) {
            vote(i + 1, Outcome.Accepted, scores[i]);
        }
        int56 median = progress().bestScore;
        (uint256 below, uint256 above) = (0, 0);
        for (uint256 i; i < majority; ++i) {
            if (scores[i] < median) ++below;
            if (scores[i] > median) ++above;
        }
        require(below <= (majority - 1) / 2 && above <= majority / 2);
    }

    function test_votesDoNotCarryOverToALaterSubmission() public {
        runTask(4, 2);
        accept(1, 0);
        submit(2);
        same(poll().cast + poll().top + poll().voted, 0, "after a decided vote");
        expireVote(Outcome.Accepted);
        expireVote(Outcome.Accepted);
        same(progress().head, 1, "discarded");
        submit(3);
        same(poll().cast + poll().top + poll().voted, 0, "after a vote that nobody came to");
        vote(committee()[0], Outcome.Accepted, 0);
        same(poll().cast, 1, "cast");
    }

    function test_everyMemberOfALargeGroupGetsItsOwnVerdict() public {
        runTask(1, 17);
        bytes memory judgements;
        for (uint16 seat = 1; seat <= 17; ++seat) {
            judgements = bytes.concat(judgements, judge(seat, Verdict(seat % 4)));
        }
        submit(1, ALL, judgements);
        decide(Outcome.Accepted, 0);
        // A shorter list must not replay the end of the longer one.
        submit(1, ALL, judge(1, Verdict.Neutral));
        decide(Outcome.Accepted, 0);
        uint24[4] memory credits = [HALF, HALF, 600_000, 350_000];
        for (uint16 seat = 1; seat <= 17; ++seat) {
            same(seatAt(seat).credit, credits[seat % 4], "credit");
            require(seatAt(seat).away == (seat % 4 == 0), "away");
        }
    }
}
