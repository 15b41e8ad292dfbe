// One version, or one submission.

import { downloadButton } from "#actions";
import { disputesCard, votesCard } from "#disputes";
import { badge, card, code, facts, groupTag, link, nodeLink, note, title, versionLink } from "#elements";
import { outcomeWord, percent, score, when } from "#format";
import { api } from "#source";
import { table } from "#table";

/** @import * as Api from "answers" */
/** @import { Page, Shown } from "#main" */
/** @import { Column } from "#table" */

/** @type {Column<{ rulings: Api.RulingView[] }>[]} */
export const RULING_COLUMNS = [
  ["Weight", ({ rulings }) => rulings.map((ruling) => percent(ruling.weight)).join(", ") || "–", "number"],
  ["Reason", ({ rulings }) => [...new Set(rulings.flatMap((ruling) => ruling.reason || []))].join("; "), "prose"],
];

/** @param {string | null | undefined} why */
export const unreadNote = (why) =>
  why && note(`Weights and reasons are in the sealed record, which was not read: ${why}.`);

/** @param {number} task @param {Api.VersionView | null} version @param {Api.SubmissionDetail | null} made */
function originCard(task, version, made) {
  const time = version?.time ?? made?.decided ?? made?.submitted;
  const body = facts({
    Score: version?.submission ? score(version.score) : null,
    Group: made && [groupTag(made.group), `, turn ${made.turn}`],
    Leader: made && nodeLink(made.leader),
    "Trained from": made && versionLink(task, made.base),
    "Added on top of": typeof version?.parent === "number" && versionLink(task, version.parent),
    α: made?.alpha?.toFixed(6),
    Staleness: made?.staleness,
    Time: time && when(time),
  });
  return card("Origin", body, { kind: "narrow" });
}

/** @param {Api.VersionView | null} version @param {Api.SubmissionDetail | null} made */
function proofCard(version, made) {
  const body = facts({
    CID: code(version?.cid),
    Digest: code(version?.digest),
    Transaction: code(version?.transaction),
    "Submitted in": code(made?.transaction),
    "Ledger record": code(made?.record_cid),
    "Previous record": code(made?.previous_record_cid),
  });
  return card("On the chain", body, { kind: "wide" });
}

/** @param {Api.SubmissionDetail} made */
function judgementCards(made) {
  /** @type {Column<Api.VerdictView>[]} */
  const members = [["Member", nodeLink], ["Verdict", (member) => badge(member.verdict)], ...RULING_COLUMNS];
  /** @param {Api.Who} node */
  const key = (node) => node.address;
  return [
    card("Members' updates", [
      made.outcome !== "accepted" && note("These are the leader's claims. They count only while it stands accepted."),
      table("members", made.verdicts, members, { key, none: "No member was judged.", perPage: 25 }),
      unreadNote(made.record_unread),
    ]),
    votesCard(made.votes),
  ];
}

/**
 * Version 0 has no submission, and not every submission makes a version.
 * @param {number} task @param {Api.VersionView | null} version @param {Api.SubmissionDetail | null} made
 * @returns {Promise<Shown>}
 */
async function shown(task, version, made) {
  const status = made && (await api.status(task));
  const disputes = status?.disputes.filter((dispute) => dispute.submission === made?.submission) ?? [];
  const heading = version ? `Version ${version.version}` : `Submission ${made?.submission}`;
  const madeBy = version
    ? `Made by submission ${made?.submission} of `
    : made?.outcome === "undone"
      ? "A dispute has taken it out of "
      : "It made no version of ";
  const view = () => [
    title(heading, {
      marks: [made && badge(outcomeWord(made)), version?.best && badge("best")],
      lines: [[made ? madeBy : "The initial weights of ", link(`/tasks/${task}`, `task ${task}`), "."]],
      actions: version && downloadButton(task, version.version, "Download"),
    }),
    originCard(task, version, made),
    proofCard(version, made),
    disputesCard(task, disputes),
    made && judgementCards(made),
  ];
  return { title: heading, view };
}

/** @param {number} task @param {number} number @returns {Page} */
export const versionPage = (task, number) => async () => {
  const version = await api.version(task, number);
  return shown(task, version, version.submission ? await api.submission(task, version.submission) : null);
};

/** @param {number} task @param {number} number @returns {Page} */
export const submissionPage = (task, number) => async () => {
  const made = await api.submission(task, number);
  return shown(task, made.version ? await api.version(task, made.version) : null, made);
};
