// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.30;

import {IConsortium, IGlobalAggregation} from "./Interfaces.sol";
import {Surveys} from "./Surveys.sol";
import {FORMAT_VERSION, MAX_TEXT, ONE, NotAdmin, NotContract, TextTooLong} from "./Types.sol";

/// Who may publish, who may be a node, which organisation each belongs to, and what nodes earned in earlier tasks.
/// The administrator is trusted to admit and revoke, and to say who belongs together. It has no say inside a task.
contract Consortium is IConsortium, Surveys {
    uint16 public constant FORMAT = FORMAT_VERSION;
    uint8 public constant NODE = 1;
    uint8 public constant PUBLISHER = 2;
    uint8 public constant AUDITOR = 4;
    uint256 public constant PRIOR_REPUTATION = ONE / 2;
    uint256 public constant TASKS_REMEMBERED = 5;

    /// With no `organisation` the account is one of its own. `encryptionKey` is signed by the account, and readers
    /// check that, so nobody else can put a key in its place.
    struct Admission {
        address account;
        uint8 roles;
        bytes encryptionKey;
        string name;
        string organisation;
    }

    struct Member {
        uint8 roles;
        bool reachable;
        bytes32 organisation;
    }

    /// A seat that a node held. One from the contracts of an earlier format has only the credit that it ended with.
    struct PastSeat {
        uint32 task;
        uint16 seat;
        uint24 carriedCredit;
    }

    address public immutable admin;
    address public immutable release;
    IGlobalAggregation public immutable aggregation;
    mapping(address account => Member) internal members;
    mapping(address account => mapping(address publisher => PastSeat[])) internal history;

    event Admitted(address account, uint8 roles, bytes encryptionKey, string name, string organisation);
    event Revoked(address account);
    event Announced(address account, string endpoint, bytes encryptionKey);
    event Carried(address account, address publisher, uint24[] credits);

    error BadAdmission();
    error BadHistory();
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
            enter(admissions[i]);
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

    /// Brings over what a node earned under an earlier format, oldest first. It never adds to a history.
    function carry(address account, address publisher, uint24[] calldata credits) external {
        require(msg.sender == admin, NotAdmin());
        PastSeat[] storage past = history[account][publisher];
        require(past.length == 0 && credits.length <= TASKS_REMEMBERED, BadHistory());
        for (uint256 i; i < credits.length; ++i) {
            require(credits[i] <= ONE, BadHistory());
            past.push(PastSeat({task: 0, seat: 0, carriedCredit: credits[i]}));
        }
        emit Carried(account, publisher, credits);
    }

    /// A member shows its key, and says where others can reach it. A node with an empty endpoint trains but never leads.
    function announce(string calldata endpoint, bytes calldata encryptionKey) external {
        require(isAdmitted(msg.sender), NotAdmitted());
        require(bytes(endpoint).length <= MAX_TEXT && encryptionKey.length <= MAX_TEXT, TextTooLong());
        members[msg.sender].reachable = bytes(endpoint).length > 0;
        emit Announced(msg.sender, endpoint, encryptionKey);
    }

    function noteSeat(address account, address publisher, uint32 task, uint16 seat) external {
        require(msg.sender == release, NotContract());
        history[account][publisher].push(PastSeat({task: task, seat: seat, carriedCredit: 0}));
    }

    /// The mean of the prior and the node's credit in its last five tasks of this publisher. A publisher can rig its
    /// own tasks, so they count with nobody else.
    function reputationOf(address account, address publisher) external view returns (uint256) {
        PastSeat[] storage past = history[account][publisher];
        uint256 sum = PRIOR_REPUTATION;
        uint256 count = 1;
        for (uint256 i = past.length; i > 0 && i + TASKS_REMEMBERED > past.length; --i) {
            PastSeat storage held = past[i - 1];
            uint256 credit = held.task == 0 ? held.carriedCredit : aggregation.earnedCredit(held.task, held.seat);
            if (credit > 0) (sum, count) = (sum + credit, count + 1);
        }
        return sum / count;
    }

    function organisationOf(address account) external view returns (bytes32) {
        return members[account].organisation;
    }

    function isAdmitted(address account) public view returns (bool) {
        return members[account].roles != 0;
    }

    function isNode(address account) public view override(IConsortium, Surveys) returns (bool) {
        return members[account].roles & NODE != 0;
    }

    function isPublisher(address account) public view override(IConsortium, Surveys) returns (bool) {
        return members[account].roles & PUBLISHER != 0;
    }

    function isReachable(address account) external view returns (bool) {
        return members[account].reachable;
    }

    function enter(Admission calldata entry) private {
        require(entry.account != address(0), BadAdmission());
        require(entry.roles != 0 && entry.roles <= (NODE | PUBLISHER | AUDITOR), BadAdmission());
        require(bytes(entry.name).length <= MAX_TEXT && entry.encryptionKey.length <= MAX_TEXT, TextTooLong());
        bytes calldata organisation = bytes(entry.organisation);
        require(organisation.length <= MAX_TEXT, TextTooLong());
        Member storage member = members[entry.account];
        member.roles = entry.roles;
        member.organisation = organisation.length > 0 ? keccak256(organisation) : bytes32(bytes20(entry.account));
        emit Admitted(entry.account, entry.roles, entry.encryptionKey, entry.name, entry.organisation);
    }
}
