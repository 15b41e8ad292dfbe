// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.30;

import "./Fixture.sol";

/// Every function that writes, called by everyone who lacks its role.
contract RolesTest is Deployed {
    function refusedAt(address target, bytes memory data, address sender, bytes4 selector) private {
        vm.prank(sender);
        (bool done, bytes memory reason) = target.call(data);
        require(!done && bytes4(reason) == selector, "not refused with the expected error");
    }

    function nodeCallsRefused(address sender) private {
        bytes4 why = NotNode.selector;
        if (!consortium.isAdmitted(sender)) {
            bytes memory announce = abi.encodeCall(consortium.announce, ("", ""));
            refusedAt(address(consortium), announce, sender, Consortium.NotAdmitted.selector);
        }
        refusedAt(address(consortium), abi.encodeCall(consortium.answer, (1, "", "")), sender, why);
        refusedAt(address(release), abi.encodeCall(release.join, (task, claim(1))), sender, why);
        refusedAt(address(release), abi.encodeCall(release.decline, (task, "")), sender, why);
        runCallsRefused(sender, why, why);
    }

    function runCallsRefused(address sender, bytes4 why, bytes4 whyNoVote) private {
        bytes[11] memory calls;
        calls[0] = abi.encodeCall(aggregation.vote, (task, 1, 1, right(0), ""));
        calls[1] = abi.encodeCall(aggregation.expireVote, (task, 1));
        calls[2] = abi.encodeCall(aggregation.submit, (task, 1, 1, "", "", 0, ""));
        calls[3] = abi.encodeCall(aggregation.expireTurn, (task, 1, 1));
        calls[4] = abi.encodeCall(aggregation.expireTask, (task));
        calls[5] = abi.encodeCall(aggregation.complain, (task, 1, 1));
        calls[6] = abi.encodeCall(aggregation.appeal, (task, 1, ""));
        calls[7] = abi.encodeCall(aggregation.move, (task, 1, 0));
        calls[8] = abi.encodeCall(aggregation.dispute, (task, 1, 1, 1, Outcome.Refused, ""));
        calls[9] = abi.encodeCall(aggregation.rekey, (task, 1, ""));
        calls[10] = abi.encodeCall(aggregation.reportFault, (task, 1, 1, ""));
        for (uint256 i; i < calls.length; ++i) {
            refusedAt(address(aggregation), calls[i], sender, i < 2 ? whyNoVote : why);
        }
    }

    function ownerCallsRefused(address sender) private {
        address target = address(release);
        refusedAt(
            target, abi.encodeCall(release.formGroups, (task, 100, plans(1, 1), true)), sender, NotPublisher.selector
        );
        refusedAt(target, abi.encodeCall(release.enrol, (task, node(3), 1, "")), sender, NotPublisher.selector);
        refusedAt(target, abi.encodeCall(release.cancel, (task)), sender, NotPublisher.selector);
    }

    function test_nodeCallsRefuseEveryOtherRole() public {
        runTask(1, 2);
        nodeCallsRefused(OUTSIDER);
        nodeCallsRefused(AUDITOR);
        nodeCallsRefused(PUBLISHER);
        nodeCallsRefused(address(this));
    }

    function test_revokedNodeWritesNothing() public {
        runTask(1, 2);
        consortium.revoke(node(1));
        nodeCallsRefused(node(1));
        publish();
        refused(node(1), NotNode.selector);
        release.abandon(task);
    }

    function test_aChangeOfRolesTakesEffectInARunningTask() public {
        runTask(1, 2);
        admit(node(1), 6);
        nodeCallsRefused(node(1));
        admit(node(1), 1);
        accept(1, 0);
        same(progress().head, 1, "its seat is still its own");
    }

    function test_aSeatCountsOnlyInItsOwnTask() public {
        runTask(1, 2);
        uint32 earlier = task;
        openTask(2);
        TaskRelease.GroupPlan[] memory swapped = plans(1, 2);
        (swapped[0].members[0].account, swapped[0].members[1].account) = (node(2), node(1));
        form(swapped);
        task = earlier;
        refused(node(2), Submissions.NotLeader.selector);
        aggregation.submit(task, 1, 1, "", "", 0, "");
        submit(1);
        refused(node(2), Runs.NotYourSeat.selector);
        aggregation.vote(task, 1, 1, right(0), "");
        decide(1, right(0));
        same(progress().head, 1, "the earlier task goes on");
    }

    function test_runCallsNeedARunningTask() public {
        admit(node(1), 1);
        runCallsRefused(node(1), NotRunning.selector, Polls.NotUnderVote.selector);
        openTask(2);
        runCallsRefused(node(1), NotRunning.selector, Polls.NotUnderVote.selector);
        form(plans(1, 2));
        cancel();
        runCallsRefused(node(1), NotRunning.selector, Polls.NotUnderVote.selector);
    }

    function test_ownerCallsRefuseEveryoneElse() public {
        openTask(1);
        address[5] memory others = [OUTSIDER, AUDITOR, OTHER_PUBLISHER, node(1), address(this)];
        for (uint256 i; i < others.length; ++i) {
            ownerCallsRefused(others[i]);
        }
    }

    function test_onlyPublishersPublish() public {
        admit(node(1), 1);
        consortium.revoke(PUBLISHER);
        address[5] memory others = [OUTSIDER, AUDITOR, PUBLISHER, node(1), address(this)];
        for (uint256 i; i < others.length; ++i) {
            refused(others[i], NotPublisher.selector);
            release.publish(offer(), needs, rules);
        }
    }

    function test_revokedPublisherLosesItsTasks() public {
        runTask(1, 2);
        uint32 running = task;
        publish();
        consortium.revoke(PUBLISHER);
        ownerCallsRefused(PUBLISHER);
        refused(PUBLISHER, NotNode.selector);
        release.abandon(task);
        task = running;
        accept(1, 0);
        same(progress().head, 1, "the task goes on");
    }

    function test_callsBetweenContractsRefuseEveryAccount() public {
        runTask(1, 2);
        bytes4 why = NotContract.selector;
        bytes[6] memory calls;
        calls[0] = abi.encodeCall(aggregation.prepare, (task, rules, Model("", ""), 0, ""));
        calls[1] = abi.encodeCall(aggregation.addGroup, (task, 0, 0, 1));
        calls[2] = abi.encodeCall(aggregation.addSeat, (task, node(3), 1, 1));
        calls[3] = abi.encodeCall(aggregation.start, (task));
        calls[4] = abi.encodeCall(aggregation.halt, (task));
        calls[5] = abi.encodeCall(aggregation.reseat, (task, 1, 1));
        bytes memory conclude = abi.encodeCall(release.conclude, (task, State.Finished, Ending.Rounds));
        bytes memory noteRole = abi.encodeCall(aggregation.noteRole, (OUTSIDER, true));
        refusedAt(address(aggregation), noteRole, address(release), why);
        address[5] memory others = [OUTSIDER, PUBLISHER, node(1), address(this), address(consortium)];
        for (uint256 i; i < others.length; ++i) {
            for (uint256 j; j < calls.length; ++j) {
                refusedAt(address(aggregation), calls[j], others[i], why);
            }
            refusedAt(address(release), conclude, others[i], why);
            if (others[i] != address(consortium)) refusedAt(address(aggregation), noteRole, others[i], why);
            refusedAt(
                address(consortium), abi.encodeCall(consortium.noteSeat, (node(1), PUBLISHER, 1, 1)), others[i], why
            );
        }
    }

    function test_onlyTheAdministratorAdmitsAndRevokes() public {
        admit(node(1), 7);
        address[3] memory others = [OUTSIDER, PUBLISHER, node(1)];
        for (uint256 i; i < others.length; ++i) {
            refused(others[i], NotAdmin.selector);
            consortium.admit(admission(OUTSIDER, 1));
            refused(others[i], NotAdmin.selector);
            consortium.revoke(AUDITOR);
            refused(others[i], NotAdmin.selector);
            consortium.carry(node(1), PUBLISHER, new uint24[](0));
        }
    }
}
