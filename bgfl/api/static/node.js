// One node: its part in each task, what moved its credit, and what became of its updates.

import { axis, chart, colour, valueAxis } from "#chart";
import { badge, bar, card, code, empty, facts, h, link, note, submissionLink, taskLink, title } from "#elements";
import { counted, sentence, verdictWords, when, whole } from "#format";
import { CREDIT_SCALES } from "#progress";
import { api, Later } from "#source";
import { RULING_COLUMNS, unreadNote } from "#submission";
import { table } from "#table";

/** @import * as Api from "answers" */
/** @import { Page } from "#main" */
/** @import { Column } from "#table" */

/** @typedef {Api.CreditMove & { at: number, change: number | null, why: string }} Move */

export const REPUTATION_RULE =
  "With each publisher, reputation is the mean of a prior of 0.5 and the node's credit in that publisher's last " +
  "five tasks, and the median over publishers is shown. " +
  "A task counts only if it has made a version and its credit follows verdicts.";
const LABEL_WIDTH = 50;

/** @param {Api.CreditMove[]} history @returns {Move[]} */
function movesOf(history) {
  /** @param {Api.CreditMove} move */
  function why({ cause }) {
    if (cause === "seated") return "Its first credit, from its rows and compute";
    const isVerdict = [...verdictWords(true), ...verdictWords(false)].includes(cause);
    return isVerdict ? `Its update was ${cause}` : sentence(cause);
  }
  return history.map((move, at) => {
    const change = history[at - 1]?.task === move.task ? move.credit - history[at - 1].credit : null;
    return { ...move, at, change, why: why(move) };
  });
}

/** @param {Move[]} moves */
function creditCard(moves) {
  if (moves.length < 2) return card("Credit", empty("Its credit has not moved yet."), { kind: "wide" });
  const firsts = moves.filter((move) => move.change === null);
  const line = { stroke: () => colour("--accent"), width: 2, points: { show: false } };
  const starts = axis({
    splits: () => firsts.map((move) => move.at),
    values: (plot, ticks) =>
      ticks.map((tick, at) => {
        const room = plot.valToPos(ticks[at + 1] ?? Infinity, "x") - plot.valToPos(tick, "x");
        return room > LABEL_WIDTH ? `Task ${firsts[at].task}` : "";
      }),
  });
  const figure = chart({
    name: "credit",
    label: "The node's credit in each of its tasks",
    hint: "Credit starts afresh in each task.",
    shape: firsts.map((move) => move.at).join(),
    options: { series: [{}, ...firsts.map(() => line)], scales: CREDIT_SCALES, axes: [starts, valueAxis()] },
    data: [
      moves.map((move) => move.at),
      ...firsts.map(({ task }) => moves.map((move) => (move.task === task ? move.credit : null))),
    ],
    read(plot, left) {
      const { task, credit, why, submission } = moves[plot.posToIdx(left)];
      const path = `/tasks/${task}${submission ? `/submissions/${submission}` : ""}`;
      return { text: `Task ${task}: ${credit.toFixed(3)}. ${why}.`, path };
    },
  });
  return card("Credit", figure, { kind: "wide" });
}

/** @param {Api.Participation[]} parts */
function tasksCard(parts) {
  /** @param {Api.Participation} part */
  const verdicts = ({ seat }) => Object.entries(seat.verdicts).map(([word, count]) => `${whole(count)} ${word}`);
  /** @type {Column<Api.Participation>[]} */
  const columns = [
    ["Task", ({ task }) => task.task],
    ["Name", ({ task }) => taskLink(task)],
    ["State", ({ task }) => badge(task.state)],
    ["Versions", ({ task }) => whole(task.versions), "number"],
    ["Credit", ({ seat }) => [seat.credit.toFixed(3), bar(seat.credit)], "number"],
    ["Verdicts", (part) => verdicts(part).join(", "), "prose"],
  ];
  const none = "It has not taken part in a task.";
  return card(
    "Its tasks",
    table("tasks", parts.toReversed(), columns, { key: ({ task }) => task.task, none, perPage: 10 }),
  );
}

/** @type {Column<{ task: number, submission: number | null }>[]} */
const PLACE_COLUMNS = [
  ["Task", ({ task }) => link(`/tasks/${task}`, task)],
  ["Submission", ({ task, submission }) => (submission ? submissionLink(task, submission) : "–")],
];

/** @param {Move[]} moves */
function movesCard(moves) {
  /** @type {Column<Move>[]} */
  const columns = [
    ...PLACE_COLUMNS,
    ["Credit", (move) => move.credit.toFixed(3), "number"],
    ["Change", ({ change }) => (change ? `${change < 0 ? "−" : "+"}${Math.abs(change).toFixed(3)}` : "–"), "number"],
    ["Why", (move) => move.why, "prose"],
    ["Time", (move) => when(move.time), "number"],
  ];
  const visible = moves.filter(({ change }) => change === null || Math.abs(change) >= 0.0005).toReversed();
  const key = (/** @type {Move} */ move) => `${move.task} ${move.submission} ${move.cause}`;
  return card("Why it moved", table("moves", visible, columns, { key, perPage: 10, growsAtTop: true }));
}

/** @param {Api.UpdateView} update */
const gotNoWeight = ({ rulings }) => rulings.length > 0 && rulings.every((ruling) => !ruling.weight);

/** @param {Api.UpdateView[]} updates */
function weightSummary(updates) {
  const [read, dropped] = [updates.filter((update) => update.rulings.length), updates.filter(gotNoWeight)];
  const summary = `${whole(dropped.length)} of its last ${counted(read.length, "update")} got no weight`;
  return read.length > 0 && (2 * dropped.length > read.length ? h("strong.refusal", null, summary) : summary);
}

/** @param {{ items: Api.UpdateView[], total: number }} updates */
function updatesCard({ items, total }) {
  /** @param {Api.UpdateView} update */
  const verdict = (update) => [badge(update.verdict), gotNoWeight(update) && badge("no weight")];
  /** @type {Column<Api.UpdateView>[]} */
  const columns = [...PLACE_COLUMNS, ["Verdict", verdict], ...RULING_COLUMNS];
  return card("Its updates", [
    table("updates", items, columns, { key: (update) => `${update.task} ${update.submission}`, perPage: 10 }),
    items.length < total && note(`These are the latest ${whole(items.length)} of ${whole(total)}.`),
    unreadNote(items.find((update) => update.record_unread)?.record_unread),
  ]);
}

/** @param {string} address @returns {Page} */
export function nodePage(address) {
  const updates = new Later(() => api.latestUpdates(address));
  return async () => {
    const [node, parts, history] = await Promise.all([
      api.node(address),
      api.nodeTasks(address),
      api.nodeCredits(address),
    ]);
    updates.refresh();
    const moves = movesOf(history);
    function view() {
      const standing = facts({
        Organisation: node.organisation !== node.name && node.organisation,
        Reputation: node.reputation.toFixed(3),
        Weight: weightSummary(updates.value?.items ?? []),
        Endpoint: node.endpoint ?? "none, so it never leads",
      });
      return [
        title(node.name, { marks: node.revoked && badge("revoked"), lines: [code(node.address)] }),
        card("Standing", [standing, note(REPUTATION_RULE)], { kind: "narrow" }),
        creditCard(moves),
        tasksCard(parts),
        moves.length > 0 && movesCard(moves),
        updates.value?.total ? updatesCard(updates.value) : null,
      ];
    }
    const awaitsIpfs = () => Boolean(updates.value?.items.some((update) => update.record_unread?.startsWith("IPFS")));
    return { title: node.name, view, isPartial: () => updates.hasFailed || awaitsIpfs() };
  };
}
