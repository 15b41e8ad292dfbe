// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.30;

import "./Fixture.sol";

/// Each call is a transaction of its own, in the dearest case: every credit moves and every version is the best.
/// forge-config: default.isolate = true
contract GasTest is Deployed {
    event log_named_uint(string key, uint256 val);

    function lastGas() private view returns (uint256) {
        return vm.lastCallGas().gasTotalUsed;
    }

    function setUpGas(uint256 groups) private returns (uint256 gas) {
        publish();
        gas = lastGas();
        TaskRelease.GroupPlan[] memory list = plans(groups, 5);
        for (uint256 i; i < 5 * groups; ++i) {
            recruit(i + 1, 100);
            gas += lastGas();
            list[i / 5].members[i % 5].sealedKey = abi.encodePacked(noise(i), noise(i), bytes28(noise(i)));
        }
        form(list);
        gas += lastGas();
    }

    function submissionGas(uint16 id) private returns (uint256 gas) {
        uint32 submission = aggregation.totalsOf(task).submissions + 1;
        Runs.Group memory group = groupAt(id);
        bytes memory judgements;
        for (uint256 i; i < 5; ++i) {
            judgements = abi.encodePacked(judgements, group.members[i], Verdict.Helpful, uint8(group.turn), uint8(0));
        }
        vm.prank(node(group.leader));
        aggregation.submit(task, id, group.turn, noise(1), noise(2), ALL, judgements);
        gas = lastGas();
        GlobalAggregation.Ballot memory agreed;
        agreed.model = Model(noise(submission), noise(submission));
        uint16[7] memory voters = committee();
        for (uint256 i; poll().submission == submission; ++i) {
            vm.prank(node(voters[i]));
            aggregation.vote(task, submission, voters[i], agreed, int56(uint56(submission)), "");
            gas += lastGas();
        }
    }

    function roundGas(uint16 groups) private returns (uint256 gas) {
        for (uint16 id = 1; id <= groups; ++id) {
            gas += submissionGas(id);
        }
    }

    function noise(uint256 seed) private pure returns (bytes32) {
        return keccak256(abi.encode(seed));
    }

    function test_twentyNodesInFourGroups() public {
        uint256 gas = setUpGas(4);
        emit log_named_uint("set-up", gas);
        for (uint256 round = 1; round <= 30; ++round) {
            uint256 latest = roundGas(4);
            require(round == 1 || latest / 4 < 267_000, "a submission has become dearer");
            gas += latest;
            if (round % 10 == 0) {
                emit log_named_uint(
                    string.concat("each update over ", vm.toString(round), " rounds"), gas / (20 * round)
                );
            }
            if (round == 30) emit log_named_uint("a submission and its votes", latest / 4);
        }
    }

    function test_aSubmissionCostsNoMoreInALargerTask() public {
        uint256[2] memory dearest;
        for (uint16 i; i < 2; ++i) {
            uint16 groups = i == 0 ? 10 : 30;
            setUpGas(groups);
            roundGas(groups);
            for (uint16 id = 1; id <= groups; ++id) {
                uint256 gas = submissionGas(id);
                if (gas > dearest[i]) dearest[i] = gas;
            }
            emit log_named_uint("the dearest submission", dearest[i]);
        }
        require(dearest[1] < dearest[0] * 105 / 100);
    }
}
