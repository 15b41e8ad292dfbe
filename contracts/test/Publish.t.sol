// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.30;

import "./Fixture.sol";

contract PublishTest is Deployed {
    function test_refusesALongLabel() public {
        TaskRelease.Offer memory long = offer();
        long.label = text(4097);
        refused(PUBLISHER, TextTooLong.selector);
        release.publish(long, needs, rules);
    }

    function test_refusesRulesThatCannotRun() public {
        for (uint256 fault; fault < 8; ++fault) {
            Rules memory badRules = rules;
            TaskRelease.Requirements memory badNeeds = needs;
            if (fault == 0) badRules.rounds = 0;
            if (fault == 1) badRules.turnSeconds = 0;
            if (fault == 2) badRules.voteSeconds = 0;
            if (fault == 3) badNeeds.nodes = 0;
            if (fault == 4) badNeeds.joinSeconds = 0;
            if (fault == 5) badNeeds.reputation = 1_000_001;
            if (fault == 6) badRules.rounds = type(uint24).max;
            if (fault == 7) badRules.patience = type(uint24).max;
            refused(PUBLISHER, TaskRelease.BadRules.selector);
            release.publish(offer(), badNeeds, badRules);
        }
    }

    function test_refusesAnImpossibleScoreOrTooManyReaders() public {
        TaskRelease.Offer memory bad = offer();
        bad.initialScore = NO_TARGET;
        refused(PUBLISHER, TaskRelease.BadRules.selector);
        release.publish(bad, needs, rules);
        (bad.initialScore, bad.readers) = (0, new address[](257));
        refused(PUBLISHER, TaskRelease.BadRules.selector);
        release.publish(bad, needs, rules);
    }

    function test_numbersGoOnFromAnEarlierFormat() public {
        deploy(41);
        publish();
        same(task, 42, "number");
    }

    function test_numbersTasksAndKeepsTheInitialModel() public {
        publish();
        publish();
        same(task, 2, "number");
        require(release.taskAt(2).state == State.Open && aggregation.versionAt(2, 0).cid == "initial");
    }
}
