// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.30;

import {Ending, Model, Rules, State} from "./Types.sol";

/// What the three contracts ask of each other.

interface IConsortium {
    function isNode(address account) external view returns (bool);
    function isPublisher(address account) external view returns (bool);
    function isReachable(address account) external view returns (bool);
    function organisationOf(address account) external view returns (bytes32);
    function reputationOf(address account, address publisher) external view returns (uint256);
    function noteSeat(address account, address publisher, uint32 task, uint16 seat) external;
}

interface ITaskRelease {
    function conclude(uint32 task, State state, Ending ending) external;
}

interface IGlobalAggregation {
    function noteRole(address account, bool isNode) external;
    function prepare(uint32 task, Rules calldata rules, Model calldata initial, int56 score, bytes32 seed) external;
    function addGroup(uint32 task, int32 x, int32 y, uint16 leader) external returns (uint16 group);
    function addSeat(uint32 task, address account, uint32 rows, uint16 group) external;
    function reseat(uint32 task, uint16 seat, uint16 group) external;
    function start(uint32 task) external;
    function halt(uint32 task) external;
    function earnedCredit(uint32 task, uint16 seat) external view returns (uint256);
}
