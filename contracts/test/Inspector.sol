// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.30;

import "../Storage.sol";

/// Views that only tests need. Forge runs them on the storage of the shipped `GlobalAggregation`.
contract Inspector {
    mapping(uint32 task => Run) private runs;

    function pollOf(uint32 task) external view returns (Poll memory) {
        return runs[task].poll;
    }

    function totalsOf(uint32 task) external view returns (Totals memory) {
        return runs[task].totals;
    }

    function queueOf(uint32 task) external view returns (Queue memory) {
        return runs[task].queue;
    }

    function groupAt(uint32 task, uint16 id) external view returns (Group memory) {
        return runs[task].groups[id];
    }

    function checkpointAt(uint32 task, uint32 place) external view returns (Checkpoint memory) {
        return runs[task].checkpoints[place];
    }

    function committeeOf(uint32 task) external view returns (uint16[COMMITTEE] memory) {
        return runs[task].committees[runs[task].round.term];
    }

    function electorateOf(uint32 task) external view returns (uint16[] memory) {
        return runs[task].electorate;
    }
}
