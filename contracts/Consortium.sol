// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.30;

import {IConsortium, IGlobalAggregation} from "./Interfaces.sol";
import {FORMAT_VERSION, MAX_TEXT, ONE, NotAdmin, NotContract, NotNode, TextTooLong} from "./Types.sol";

/// Who may publish, who may be a node, how to reach each, and the reputation that nodes carry between tasks.
/// The administrator is trusted to admit and revoke, and has no say inside a task.
contract Consortium is IConsortium {
    uint16 public constant FORMAT = FORMAT_VERSION;
    uint8 public constant NODE = 1;
    uint8 public constant PUBLISHER = 2;
    uint8 public constant AUDITOR = 4;
    uint256 public constant PRIOR_REPUTATION = ONE / 2;

    struct Admission {
        address account;
        uint8 roles;
        bytes32 encryptionKey;
        string name;
    }

    struct Member {
        uint8 roles;
        bool reachable;
        /// The last five seats that the node held, 48 bits each: the task, then the seat.
        uint240 history;
    }

    address public immutable admin;
    address public immutable release;
    IGlobalAggregation public immutable aggregation;
    mapping(address account => Member) internal members;

    event Admitted(address account, uint8 roles, bytes32 encryptionKey, string name);
    event Revoked(address account);
    event Announced(address account, string endpoint);

    error BadAdmission();
    error NotAdmitted();
    error FundingFailed();

    // slither-disable-next-line missing-zero-check
    constructor(address release_, IGlobalAggregation aggregation_) {
        admin = msg.sender;
        release = release_;
        aggregation = aggregation_;
    }

    /// Admits accounts, or changes their roles, and shares the value sent among them to pay for their gas.
    function admit(Admission[] calldata admissions) external payable {
        require(msg.sender == admin, NotAdmin());
        require(admissions.length > 0, BadAdmission());
        for (uint256 i; i < admissions.length; ++i) {
            Admission calldata entry = admissions[i];
            require(entry.account != address(0) && entry.encryptionKey != 0, BadAdmission());
            require(entry.roles != 0 && entry.roles <= (NODE | PUBLISHER | AUDITOR), BadAdmission());
            require(bytes(entry.name).length <= MAX_TEXT, TextTooLong());
            members[entry.account].roles = entry.roles;
            emit Admitted(entry.account, entry.roles, entry.encryptionKey, entry.name);
        }
        for (uint256 i; i < admissions.length; ++i) {
            aggregation.noteRole(admissions[i].account, isNode(admissions[i].account));
        }
        uint256 funds = msg.value / admissions.length;
        for (uint256 i; funds > 0 && i < admissions.length; ++i) {
            (bool sent,) = admissions[i].account.call{value: funds}("");
            require(sent, FundingFailed());
        }
    }

    function revoke(address account) external {
        require(msg.sender == admin, NotAdmin());
        require(isAdmitted(account), NotAdmitted());
        members[account].roles = 0;
        emit Revoked(account);
        aggregation.noteRole(account, false);
    }

    /// A node says where others can reach it. One with an empty endpoint trains but never leads.
    function announce(string calldata endpoint) external {
        require(isNode(msg.sender), NotNode());
        require(bytes(endpoint).length <= MAX_TEXT, TextTooLong());
        members[msg.sender].reachable = bytes(endpoint).length > 0;
        emit Announced(msg.sender, endpoint);
    }

    function noteSeat(address account, uint32 task, uint16 seat) external {
        require(msg.sender == release, NotContract());
        Member storage member = members[account];
        member.history = (member.history << 48) | (uint240(task) << 16) | seat;
    }

    /// The mean of the prior and the credit that the node holds in each of its last five tasks.
    function reputationOf(address account) external view returns (uint256) {
        uint256 sum = PRIOR_REPUTATION;
        uint256 count = 1;
        for (uint240 history = members[account].history; history != 0; history >>= 48) {
            uint256 credit = aggregation.earnedCredit(uint32(history >> 16), uint16(history));
            if (credit > 0) (sum, count) = (sum + credit, count + 1);
        }
        return sum / count;
    }

    function isAdmitted(address account) public view returns (bool) {
        return members[account].roles != 0;
    }

    function isNode(address account) public view returns (bool) {
        return members[account].roles & NODE != 0;
    }

    function isPublisher(address account) external view returns (bool) {
        return members[account].roles & PUBLISHER != 0;
    }

    function isReachable(address account) external view returns (bool) {
        return members[account].reachable;
    }
}
