// Votes, and the disputes that put a submission to all organisations.

import { badge, card, memberLink, nodeLink, submissionLink } from "#elements";
import { counted, score, some } from "#format";
import { table } from "#table";

/** @import * as Api from "answers" */
/** @import { Column } from "#table" */

const NAMES_SHOWN = 8;

/** @param {Api.VoteView[]} votes */
export function votesCard(votes) {
  /** @type {Column<Api.VoteView>[]} */
  const columns = [
    ["Voter", memberLink],
    ["Vote", (vote) => badge(vote.choice)],
    ["Score", (vote) => score(vote.score), "number"],
    ["Reason", (vote) => vote.reason, "prose"],
  ];
  return card("Votes", table("votes", votes, columns, { key: (vote) => vote.address, none: "Nobody has voted." }));
}

/** @param {Api.DisputeView} dispute @param {boolean} upholds */
function side({ votes }, upholds) {
  const names = votes.filter((vote) => (vote.choice === "accepted") === upholds).map((vote) => vote.organisation);
  return some(names, NAMES_SHOWN) || "nobody";
}

/** @param {number} task @param {Api.DisputeView[]} disputes */
export function disputesCard(task, disputes) {
  /** @type {Column<Api.DisputeView>[]} */
  const columns = [
    ["Submission", (dispute) => submissionLink(task, dispute.submission)],
    ["Disputed by", (dispute) => nodeLink(dispute.by)],
    ["Outcome", (dispute) => badge(dispute.outcome)],
    ["Undid", (dispute) => (dispute.versions_undone ? counted(dispute.versions_undone, "version") : "–")],
    ["For it", (dispute) => side(dispute, true)],
    ["Against it", (dispute) => side(dispute, false)],
    ["Reason", ({ by, votes }) => votes.find((vote) => vote.address === by.address)?.reason, "prose"],
  ];
  const options = { key: (/** @type {Api.DisputeView} */ dispute) => dispute.transaction, perPage: 5 };
  return disputes.length > 0 && card("Disputes", table("disputes", disputes.toReversed(), columns, options));
}
