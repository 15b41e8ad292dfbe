// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.30;

import "./Fixture.sol";

/// Plays the largest minority that a task can have against honest organisations, in any order. The liars do anything.
/// The honest vote truly, dispute what is wrong, and miss no deadline of a vote that all organisations decide.
/// A call may be refused by name, but may never panic.
contract Handler is Fixture {
    int56 constant TARGET = 1000;

    uint8[2][3] shapes;
    uint16 founders;
    mapping(uint32 task => mapping(uint32 submission => bool)) isFaulty;
    mapping(uint32 task => mapping(uint32 submission => bool)) wasWronglyAccepted;
    uint32 soundPlaces;
    mapping(uint16 seat => uint24) earned;

    modifier action() {
        _;
        checkWhatStands();
        if (progress().phase != Phase.Over) return;
        require(firstWrongPlace() == 0, "a wrong version is in the result");
        ended(State.Finished, Ending.Rounds);
        begin(mix(task, uint256(specification)));
    }

    /// Each shape is a number of groups and their size, with an odd product.
    constructor(uint8[2][3] memory shapes_) {
        shapes = shapes_;
        deploy(0);
        (rules.rounds, rules.target) = (2, TARGET);
        begin(0);
    }

    function world() external view returns (GlobalAggregation, uint32) {
        return (aggregation, task);
    }

    function anUntouchedTaskIsReplaced(uint256 shape) external {
        if (inspector.queueOf(task).submissions > 0) return;
        cancel();
        begin(shape);
    }

    function submitAny(uint256 seed) external action {
        offerWork(seed);
    }

    function aLiarVotes(uint256 seed) external action {
        cast(anyLiar(seed), anyBallot(seed >> 16));
    }

    function theLiarsVoteTogether(uint256 seed) external action {
        if (poll().subject == Subject.None) offerWork(seed);
        Ballot memory ballot = anyBallot(mix(seed, 0));
        uint32 number = poll().number;
        for (uint16 seat = 2; seat < founders && isOpen(number); seat += 2) {
            cast(seat, ballot);
        }
    }

    /// Their best attack: one of them slanders, and all sign it before the honest look.
    function theLiarsPushASlander(uint256 seed) external action {
        for (uint16 id = 1; id <= totals().groups && poll().subject == Subject.None; ++id) {
            if (isLiar(groupAt(id).leader)) offerWork(id, true, seed);
        }
        uint32 number = poll().number;
        for (uint16 seat = 2; seat < founders && isOpen(number); seat += 2) {
            cast(seat, wrong(1));
        }
    }

    function aLiarDisputes(uint256 seed, bool forFiles) external action {
        uint32 place = uint32(seed >> 16) % (progress().accepted + 1);
        raise(anyLiar(seed), place, forFiles ? Outcome.Expired : Outcome.Refused);
    }

    function theLiarsComplain() external action {
        for (uint16 seat = 1; seat <= totals().seats; ++seat) {
            if (!isLiar(seat)) continue;
            attempt(seat, abi.encodeCall(aggregation.complain, (task, seat, groupAt(seatAt(seat).group).turn)));
        }
    }

    /// Now and then it leaves, and the publisher may bring it back.
    function aLiarMoves(uint256 seed) external action {
        (uint16 seat, uint16 id) = (anyLiar(seed), anyGroup(seed >> 16));
        if (seatAt(seat).group == 0 && !groupAt(id).merged) enrol(seat, id);
        else attempt(seat, abi.encodeCall(aggregation.move, (task, seat, mix(seed, 0) % 8 == 0 ? 0 : id)));
    }

    function anHonestNodeActs(uint16 seed) external action {
        doDuty(2 * (seed % (founders / 2 + 1)) + 1);
    }

    function theHonestAct(uint256 seed) external action {
        if (poll().subject == Subject.None) offerWork(seed);
        uint32 number = poll().number;
        for (uint16 seat = 1; seat <= founders; seat += 2) {
            doDuty(seat);
        }
        require(!isOpen(number) || poll().subject == Subject.Closing, "a minority blocks a decision");
    }

    function aVoteExpires() external action {
        Poll memory open = poll();
        bool isBinding = open.subject == Subject.Closing ? progress().discards > 5 : open.widened;
        for (uint16 seat = 1; isBinding && seat <= founders; seat += 2) {
            doDuty(seat);
        }
        if (isOpen(open.number)) expireVote();
    }

    function aLiarsTurnExpires(uint256 seed) external action {
        uint16 id = anyGroup(seed);
        Group memory group = groupAt(id);
        if (group.leader != 0 && !isLiar(group.leader)) return;
        waitUntil(group.deadline);
        attempt(1, abi.encodeCall(aggregation.expireTurn, (task, id, group.turn)));
    }

    /// The first liar's organisation also holds two further seats.
    function begin(uint256 shape) private {
        (uint8 groups, uint8 size) = (shapes[shape % 3][0], shapes[shape % 3][1]);
        (founders, soundPlaces, specification) = (groups * size, 0, bytes32(shape));
        for (uint16 seat = 1; seat <= founders + 2; ++seat) {
            employer[seat] = seat == 2 || seat > founders ? "large" : "";
            earned[seat] = HALF;
        }
        runTask(groups, size);
        for (uint16 seat = founders + 1; seat <= founders + 2; ++seat) {
            recruit(seat, claim(type(uint32).max));
            enrol(seat, 1);
        }
    }

    function checkWhatStands() private {
        Progress memory now_ = progress();
        uint32 wrongPlace = firstWrongPlace();
        uint32 sound = wrongPlace == 0 ? now_.accepted : wrongPlace - 1;
        require(sound >= soundPlaces, "sound work was undone");
        soundPlaces = sound;
        require(wrongPlace == 0 || founders > COMMITTEE, "a minority decided with no committee");
        if (wrongPlace != 0) return;
        require(now_.bestScore < TARGET, "a wrong score stands");
        for (uint32 version = 1; version <= now_.head; ++version) {
            require(aggregation.versionAt(task, version).digest == "right", "a wrong version stands");
        }
        for (uint16 seat = 1; seat <= founders; seat += 2) {
            Seat memory honest = seatAt(seat);
            require(honest.credit >= earned[seat] && !honest.penalised, "an honest node lost credit");
            earned[seat] = honest.credit;
        }
    }

    function offerWork(uint256 seed) private {
        offerWork(anyGroup(seed), mix(seed, 0) % 2 == 0, seed);
    }

    /// A lying leader may leave honest members out, which voters cannot tell, or slander anybody, which they can.
    function offerWork(uint16 id, bool wouldSlander, uint256 seed) private {
        Group memory group = groupAt(id);
        if (group.leader == 0) return;
        bool lies = isLiar(group.leader);
        bool slanders = lies && wouldSlander;
        bytes memory judgements;
        for (uint16 seat = totals().seats; seat > 0; --seat) {
            if (!slanders && seatAt(seat).group != id) continue;
            uint256 verdict = mix(seed, seat);
            verdict = slanders || isLiar(seat) ? verdict % 4 : lies ? verdict % 3 : verdict % 2 + 1;
            judgements = bytes.concat(judge(seat, Verdict(verdict)), judgements);
        }
        uint96 weight = slanders && seed % 5 == 0 ? 0 : ALL;
        if (!slanders) judgements = withLeaderPresent(judgements, group.leader);
        if (attempt(
                group.leader, abi.encodeCall(aggregation.submit, (task, id, group.turn, "", "", weight, judgements))
            )) {
            isFaulty[task][groupAt(id).submission] = slanders;
        }
    }

    /// A sound submission then always has weight, so a task that runs its rounds has a version.
    function withLeaderPresent(bytes memory judgements, uint16 leader) private pure returns (bytes memory) {
        for (uint256 i; i < judgements.length; i += 5) {
            if (uint8(judgements[i + 1]) == leader && judgements[i + 2] == 0) judgements[i + 2] = 0x01;
        }
        return judgements;
    }

    function doDuty(uint16 seat) private {
        uint32 wrongPlace = firstWrongPlace();
        if (wrongPlace != 0 && poll().subject != Subject.Dispute) raise(seat, wrongPlace, Outcome.Refused);
        else cast(seat, truth());
    }

    function truth() private view returns (Ballot memory) {
        Poll memory open = poll();
        if (open.subject == Subject.Dispute) return bare(isWrong(open.disputed) ? Outcome.Refused : Outcome.Accepted);
        uint32 submission = groupAt(inspector.queueOf(task).front).submission;
        return isFaulty[task][submission] ? bare(Outcome.Refused) : right(int56(uint56(mix(submission, 0) % 1000)));
    }

    function anyBallot(uint256 seed) private view returns (Ballot memory) {
        Ballot[6] memory ballots =
            [truth(), wrong(1), wrong(TARGET), right(NO_TARGET - 1), bare(Outcome.Refused), bare(Outcome.Expired)];
        return ballots[seed % 6];
    }

    function cast(uint16 seat, Ballot memory ballot) private {
        uint32 accepted = progress().accepted;
        bool isTrue = keccak256(abi.encode(ballot)) == keccak256(abi.encode(truth()));
        attempt(seat, abi.encodeCall(aggregation.vote, (task, poll().number, seat, ballot, "")));
        if (progress().accepted <= accepted || isTrue) return;
        wasWronglyAccepted[task][inspector.checkpointAt(task, accepted + 1).submission] = true;
    }

    function raise(uint16 seat, uint32 place, Outcome choice) private {
        uint32 submission = inspector.checkpointAt(task, place).submission;
        attempt(seat, abi.encodeCall(aggregation.dispute, (task, place, submission, seat, choice, "")));
    }

    function attempt(uint16 seat, bytes memory data) private returns (bool done) {
        bytes memory reason;
        vm.prank(node(seat));
        (done, reason) = address(aggregation).call(data);
        require(done || reason.length == 4, "reverted with no named error");
    }

    function firstWrongPlace() private view returns (uint32) {
        uint32 accepted = progress().accepted;
        for (uint32 place = soundPlaces + 1; place <= accepted; ++place) {
            if (isWrong(place)) return place;
        }
        return 0;
    }

    function isWrong(uint32 place) private view returns (bool) {
        return wasWronglyAccepted[task][inspector.checkpointAt(task, place).submission];
    }

    function isLiar(uint16 seat) private view returns (bool) {
        return seat % 2 == 0 || seat > founders;
    }

    function anyLiar(uint256 seed) private view returns (uint16) {
        uint16 seat = uint16(seed % (founders + 1)) + 2;
        return isLiar(seat) ? seat : seat - 1;
    }

    function anyGroup(uint256 seed) private view returns (uint16) {
        return uint16(seed % totals().groups) + 1;
    }

    function totals() private view returns (Totals memory) {
        return inspector.totalsOf(task);
    }

    function mix(uint256 seed, uint256 salt) private pure returns (uint256) {
        return uint256(keccak256(abi.encode(seed, salt)));
    }
}
