// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.30;

import {Surveys} from "../Surveys.sol";
import "./Fixture.sol";

/// `ask`, `answer` and `attest`.
contract SurveysTest is Deployed {
    function test_refusals() public {
        runTask(1, 3);
        refused(node(1), NotPublisher.selector);
        consortium.ask("question");
        refused(PUBLISHER, TextTooLong.selector);
        consortium.ask(new bytes(MAX_KEYS + 1));
        refused(node(1), Surveys.NoSuchSurvey.selector);
        consortium.answer(1, "cid", "");
        vm.prank(PUBLISHER);
        consortium.ask("question");
        refused(PUBLISHER, NotNode.selector);
        consortium.answer(1, "cid", "");
        refused(node(1), TextTooLong.selector);
        consortium.answer(1, 0, text(257));
        refused(PUBLISHER, TaskRelease.NotJoined.selector);
        release.attest(task, "scores");
        refused(node(1), TextTooLong.selector);
        release.attest(task, new bytes(MAX_KEYS + 1));
    }

    function test_aReportNamesTheSendersOwnSeat() public {
        runTask(1, 3);
        vm.expectEmit();
        emit TaskRelease.Attested(task, 2, "scores", uint40(block.timestamp));
        vm.prank(node(2));
        release.attest(task, "scores");
    }
}
