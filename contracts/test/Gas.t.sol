// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.30;

import "./Fixture.sol";

/// Twenty organisations over thirty rounds. Each call is a transaction of its own, every credit rises, and every
/// version is the best so far.
/// forge-config: default.isolate = true
contract GasTest is Deployed {
    uint256 gas;

    event log_named_uint(string key, uint256 val);

    function test_fourGroups() public {
        require(gasForEachUpdate(4) < 115_000, "it has become dearer");
    }

    function test_fiveGroups() public {
        require(gasForEachUpdate(5) < 135_500, "it has become dearer");
    }

    function gasForEachUpdate(uint16 groups) private returns (uint256) {
        rules.rounds = 30;
        setUpTask(groups);
        report("set-up", gas);
        uint256 before = gas;
        for (uint16 i; i < 30 * groups; ++i) {
            submitAndVote(i % groups + 1, i + 1);
        }
        report("a submission and its votes", (gas - before) / (30 * groups));
        before = gas;
        for (uint16 seat = 1; seat <= 20; ++seat) {
            vote(seat, bare(Outcome.Accepted));
            charge();
        }
        ended(State.Finished, Ending.Rounds);
        report("closing", gas - before);
        report("each update", gas / 600);
        return gas / 600;
    }

    function setUpTask(uint256 groups) private {
        publish();
        charge();
        uint256 size = 20 / groups;
        TaskRelease.GroupPlan[] memory list = plans(groups, size);
        for (uint256 i; i < 20; ++i) {
            recruit(i + 1, claim(100));
            charge();
            list[i / size].members[i % size].sealedKey = abi.encodePacked(noise(i), noise(i), bytes28(noise(i)));
        }
        form(list);
        charge();
    }

    function submitAndVote(uint16 id, uint16 count) private {
        Group memory group = groupAt(id);
        bytes memory judgements = judgeAll(id, Verdict.Helpful);
        vm.prank(node(group.leader));
        aggregation.submit(task, id, group.turn, noise(count), noise(count), ALL, judgements);
        charge();
        uint16[7] memory voters = committee();
        for (uint256 i; i < 4; ++i) {
            vote(voters[i], Ballot(Outcome.Accepted, Model(noise(count), noise(count)), int56(uint56(count))));
            charge();
        }
    }

    function charge() private {
        gas += vm.lastCallGas().gasTotalUsed;
    }

    function report(string memory what, uint256 amount) private {
        emit log_named_uint(what, amount);
    }

    function noise(uint256 seed) private pure returns (bytes32) {
        return keccak256(abi.encode(seed));
    }
}
