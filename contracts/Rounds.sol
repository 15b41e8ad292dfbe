// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.30;

import {Groups} from "./Groups.sol";
import {Group, Organisation, Phase, Round, Run, Seat} from "./Storage.sol";
import {MAX_TEXT, TextTooLong} from "./Types.sol";

/// When a round is complete. It takes as many submissions as there are groups, and work from most organisations, so
/// a minority cannot use the rounds up, however fast it submits.
abstract contract Rounds is Groups {
    event Started(uint32 indexed task, uint40 time);
    event RoundBegan(uint32 indexed task, uint24 term, uint24 complete);
    event Faulted(uint32 indexed task, uint16 seat, string cause);

    function start(uint32 task) external {
        Run storage run = runForRelease(task);
        run.progress.phase = Phase.Running;
        if (run.rules.timeLimit > 0) run.progress.endsAt = uint40(block.timestamp + run.rules.timeLimit);
        emit Started(task, uint40(block.timestamp));
        restart(task, run);
    }

    /// A member whose training failed says so, and neither its leader nor the round waits for it.
    function reportFault(uint32 task, uint16 number, uint32 turn, string calldata cause) external {
        Run storage run = runningRun(task);
        Seat storage seat = ownSeat(run, number);
        require(run.groups[seat.group].turn == turn, WrongTurn());
        require(bytes(cause).length <= MAX_TEXT, TextTooLong());
        hearFrom(run, seat);
        emit Faulted(task, number, cause);
    }

    /// Begins a round with a committee of its own, and a new turn in every group.
    function restart(uint32 task, Run storage run) internal {
        uint24 term = run.round.term + 2;
        draw(task, run, term);
        beginRound(task, run, term);
        for (uint16 id; id < run.totals.groups;) {
            Group storage group = run.groups[++id];
            group.submission = 0;
            if (!group.merged) openTurn(task, run, id);
        }
    }

    function hearFrom(Run storage run, Seat storage seat) internal {
        if (isMajority(run, run.round.organisationsHeard)) return;
        Organisation storage organisation = run.organisations[seat.organisation];
        if (organisation.heardIn == run.round.term) return;
        organisation.heardIn = run.round.term;
        run.round.organisationsHeard += 1;
    }

    /// A submission with no weight is quick to make, so while others contribute it counts only once a round.
    function countSubmission(uint32 task, Run storage run, Group storage group) internal {
        Round storage round = run.round;
        bool isFirst = group.heardIn != round.term;
        if (isFirst) (group.heardIn, round.groupsHeard) = (round.term, round.groupsHeard + 1);
        if (isFirst || group.weight > 0 || run.totals.liveWeight == 0) {
            round.submissions += 1;
            group.versions += 1;
            if (group.live) run.totals.liveVersions += 1;
        }
        if (round.submissions < run.totals.groups || !hasHeardEnough(run)) return;
        run.progress.rounds += 1;
        beginRound(task, run, round.term + 1);
    }

    /// Half will do if every group has submitted. Those who are silent for as long as a turn may last are passed over.
    function hasHeardEnough(Run storage run) private view returns (bool) {
        Round storage round = run.round;
        uint256 bonus = round.groupsHeard + run.totals.mergedGroups >= run.totals.groups ? 1 : 0;
        return !run.rules.roundsNeedMajority || 2 * uint256(round.organisationsHeard) + bonus > round.voters
            || block.timestamp >= round.began + run.rules.turnSeconds;
    }

    /// Each committee is drawn a round ahead, so that its members are ready.
    function beginRound(uint32 task, Run storage run, uint24 term) private {
        Round storage round = run.round;
        (round.term, round.began) = (term, uint40(block.timestamp));
        (round.submissions, round.groupsHeard, round.organisationsHeard) = (0, 0, 0);
        draw(task, run, term + 1);
        emit RoundBegan(task, term, run.progress.rounds);
    }
}
