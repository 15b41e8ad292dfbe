// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.30;

import "./Fixture.sol";

/// Ways in which a few members might try to bend a task.
/// forge-config: default.fuzz.runs = 16
contract MinorityTest is Deployed {
    function test_aLowScoreDoesNotChooseTheResult() public {
        runTask(1, 3);
        accept(1, 480_000);
        submit(1);
        vote(3, right(10_000));
        decide(1, right(670_000));
        require(progress().best == 2 && progress().bestScore == 670_000);
        same(seatAt(3).credit, HALF / 4, "the liar's credit");
    }

    function testFuzz_aHighScoreDoesNotEndTheTask(bool ofSeven, bool hasTarget) public {
        uint16 size = ofSeven ? 7 : 5;
        if (hasTarget) rules.target = 900_000;
        runTask(size, 1);
        submit(1);
        voteEach(size / 2 + 2, size, right(NO_TARGET - 1));
        decide(1, right(250_000));
        ended(State.Running, Ending.None);
        require(progress().bestScore == 250_000 && seatAt(size).penalised);
    }

    function test_claimsBuyNeitherAPlaceOnTheCommitteeNorCredit() public {
        runTask(4, 5);
        bytes32 modest = keccak256(abi.encode(committee()));
        publish();
        for (uint256 seat = 1; seat <= 20; ++seat) {
            recruit(seat, seat % 5 == 0 ? TaskRelease.Claim(4e9, 4e9, 0, 2e9, -2e9, false) : claim(100));
        }
        form(plans(4, 5));
        require(committee()[0] != 0 && keccak256(abi.encode(committee())) == modest, "another committee");
        same(seatAt(5).credit, seatAt(4).credit, "credit");
    }

    function test_thoseMarkedAbsentKeepTheirVotes() public {
        runTask(1, 6);
        bytes memory judgements;
        for (uint16 seat = 1; seat <= 6; ++seat) {
            judgements = bytes.concat(judgements, judge(seat, seat <= 2 ? Verdict.Neutral : Verdict.Absent));
        }
        submit(1, ALL, judgements);
        decide(1, right(1));
        submit(1, ALL, judgements);
        voteEach(1, 2, wrong(999_999));
        same(progress().head, 1, "the pair decided");
        decide(3, right(2));
        require(aggregation.versionAt(task, 2).cid == "right" && progress().bestScore == 2);
    }

    function test_aFastGroupDoesNotUseUpTheRounds() public {
        (rules.rounds, rules.patience) = (3, 1);
        runTask(3, 2);
        for (uint256 i; i < 30; ++i) {
            accept(3, -1);
        }
        same(progress().rounds, 0, "rounds");
        accept(1, 1);
        same(progress().rounds, 1, "rounds with the others' work");
    }

    /// Every third organisation colludes. They sign a wrong model whenever they hold four places on a committee.
    /// forge-config: default.fuzz.runs = 5
    function testFuzz_noWrongVersionSurvivesTenOfThirty(bytes32 seed) public {
        specification = seed;
        runTask(5, 6);
        uint256 captures;
        for (uint16 votes; votes < 200; ++votes) {
            uint32 head = progress().head;
            submit(votes % 5 + 1);
            if (placesOfColluders() >= 4) {
                uint16[7] memory members = committee();
                for (uint256 i; progress().head == head; ++i) {
                    if (members[i] % 3 == 0) vote(members[i], wrong(999_999));
                }
                ++captures;
                dispute(1, progress().accepted, Outcome.Refused);
                // They stay out of the dispute, so that only the signers are caught and the rest can try again.
                honestDecide(2, bare(Outcome.Refused));
            } else {
                honestDecide(1, right(int56(uint56(votes))));
            }
        }
        require(captures > 0, "no committee was captured");
        same(progress().head, 200 - captures, "versions");
        for (uint32 version = 1; version <= progress().head; ++version) {
            require(aggregation.versionAt(task, version).digest == "right", "a wrong version stands");
        }
        require(progress().bestScore < 200, "a wrong score stands");
        for (uint16 seat = 1; seat <= 30; ++seat) {
            require(seat % 3 == 0 || seatAt(seat).credit == HALF, "an honest node paid");
        }
    }

    function placesOfColluders() private view returns (uint256 places) {
        uint16[7] memory members = committee();
        for (uint256 i; i < 7; ++i) {
            if (members[i] != 0 && members[i] % 3 == 0) ++places;
        }
    }

    function honestDecide(uint16 seat, Ballot memory ballot) private {
        for (uint32 number = poll().number; isOpen(number); ++seat) {
            if (seat % 3 != 0) vote(seat, ballot);
        }
    }
}
