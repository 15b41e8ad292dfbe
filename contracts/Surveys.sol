// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.30;

import {MAX_KEYS, MAX_TEXT, NotNode, NotPublisher, TextTooLong} from "./Types.sol";

/// A publisher's question about a dataset, and the sites' answers. The chain only carries them: each site decides
/// whom it answers, and seals its statistics to the publisher.
abstract contract Surveys {
    uint32 public surveyCount;

    event Asked(uint32 survey, address publisher, bytes question, uint40 time);
    event Answered(uint32 survey, address account, bytes32 statistics, string refusal);

    error NoSuchSurvey();

    function ask(bytes calldata question) external {
        require(isPublisher(msg.sender), NotPublisher());
        require(question.length <= MAX_KEYS, TextTooLong());
        emit Asked(++surveyCount, msg.sender, question, uint40(block.timestamp));
    }

    /// `statistics` is a CID, unless there is a `refusal`.
    function answer(uint32 survey, bytes32 statistics, string calldata refusal) external {
        require(isNode(msg.sender), NotNode());
        require(survey > 0 && survey <= surveyCount, NoSuchSurvey());
        require(bytes(refusal).length <= MAX_TEXT, TextTooLong());
        emit Answered(survey, msg.sender, statistics, refusal);
    }

    function isNode(address account) public view virtual returns (bool);

    function isPublisher(address account) public view virtual returns (bool);
}
