// One task.

import { cancelButton, downloadButton } from "#actions";
import { disputesCard } from "#disputes";
import {
  badge,
  bar,
  card,
  groupTag,
  h,
  memberLink,
  nodeLink,
  note,
  submissionLink,
  swatch,
  tiles,
  title,
  versionLink,
} from "#elements";
import { duration, outcomeWord, score, secondsBetween, sentence, some, verdictWords, when, whole } from "#format";
import { RUN } from "#given";
import { mapCard } from "#map";
import { failureCard, predictionCard, progressTiles, resultCard, scoreTiles } from "#outcome";
import { creditCard, scoreCard } from "#progress";
import { siteScoresCard } from "#sites";
import { api, Later } from "#source";
import { table } from "#table";
import { testCards } from "#testing";
import { taskClock, timelineCard } from "#timeline";

/** @import * as Api from "answers" */
/** @import { Page } from "#main" */
/** @import { Column } from "#table" */

const NAMES_SHOWN = 6;
const SUBMISSIONS_EXAMINED = 5;

/** @param {Api.Wait} wait */
function waitItem({ what, group, submission, who, until }) {
  const subject = {
    join: "Answers to the call to join",
    grouping: "Groups to be formed",
    update: [swatch(group), `Updates for group ${group}'s step`],
    submission: [swatch(group), `Group ${group}'s submission`],
    vote: [swatch(group), `Votes on submission ${submission}`],
    dispute: `Votes on the dispute of submission ${submission}`,
    closing: "Each organisation to say that it has no dispute to bring",
    election: [swatch(group), `A leader for group ${group}`],
  }[what];
  const names = who.map((each) => each.name);
  const left = -Math.round(secondsBetween(until));
  const deadline = left > 0 ? `${duration(left)} left` : "overdue";
  return h("li", null, subject, note([h("bdi", null, some(names, NAMES_SHOWN)), ` · ${deadline}`]));
}

/** @param {Api.TaskStatus} task */
function waitsCard(task) {
  const queued = task.groups
    .filter((group) => group.state === "queued")
    .map(({ group }) =>
      h("li", null, swatch(group), `Group ${group} has submitted`, note("It is in the queue for a vote")),
    );
  return card("Waiting for", h("ul.waits", null, task.waiting.map(waitItem), queued), { kind: "narrow" });
}

/** @param {Api.Credit[]} seats @param {boolean} screened */
function nodesCard(seats, screened) {
  /** @param {Api.Credit} node */
  function roles({ leads, address }) {
    const attack = RUN?.attackers[address];
    return [leads && badge("leader"), attack && badge(`attacker: ${attack}`, "bad")];
  }
  /** @type {Column<Api.Credit>[]} */
  const columns = [
    ["Node", memberLink],
    ["Group", (node) => groupTag(node.group)],
    ["Credit", (node) => [node.credit.toFixed(3), bar(node.credit)]],
    ["Role", roles],
    ["Rows", (node) => whole(node.rows), "number"],
  ];
  for (const word of verdictWords(screened)) {
    columns.push([sentence(word), (node) => whole(node.verdicts[word] ?? 0), "number"]);
  }
  const sorted = seats.toSorted((a, b) => (a.group ?? Infinity) - (b.group ?? Infinity));
  return card("Nodes", table("nodes", sorted, columns, { key: (node) => node.address, perPage: 20 }));
}

/** @param {string} heading @param {Api.Absence[]} nodes */
function reasonsCard(heading, nodes) {
  /** @type {Column<Api.Absence>[]} */
  const columns = [
    ["Node", nodeLink],
    ["Why", (node) => sentence(node.reason || "no reason given"), "prose"],
  ];
  return nodes.length > 0 && card(heading, table(heading, nodes, columns, { key: (node) => node.address }));
}

/** Newest first. @param {Api.TurnView[]} turns */
function submissionsOf(turns) {
  return turns
    .flatMap(({ submission, submitted, ...turn }) =>
      submission && submitted ? [{ ...turn, submission, submitted }] : [],
    )
    .sort((a, b) => b.submission - a.submission);
}

/** @param {number} number @param {ReturnType<typeof submissionsOf>} submissions @param {Api.VersionView[]} versions */
function submissionsCard(number, submissions, versions) {
  /** @param {Api.TurnView} turn */
  const made = (turn) => (turn.version ? versions.at(turn.version) : undefined);
  /** @type {Column<(typeof submissions)[number]>[]} */
  const columns = [
    ["Submission", (turn) => submissionLink(number, turn.submission)],
    ["Group", (turn) => groupTag(turn.group)],
    ["Leader", (turn) => nodeLink(turn.leader)],
    ["Outcome", (turn) => badge(outcomeWord(turn))],
    ["Version", (turn) => (turn.version ? versionLink(number, turn.version, turn.version) : "–"), "number"],
    ["Score", (turn) => score(made(turn)?.score), "number"],
    ["α", (turn) => made(turn)?.alpha?.toFixed(3) ?? "–", "number"],
    ["Staleness", (turn) => made(turn)?.staleness ?? "–", "number"],
    ["Submitted", (turn) => when(turn.submitted.time), "number"],
  ];
  return card(
    "Submissions",
    table("submissions", submissions, columns, { key: (turn) => turn.submission, perPage: 10, growsAtTop: true }),
  );
}

/** @param {Api.TaskStatus} task */
function heading(task) {
  const origin = `Task ${task.task} on dataset “${task.dataset}”, published by ${task.publisher.name} on ${when(task.published)}.`;
  const isUnexplained = task.reason && task.state !== "failed" && task.best_version === null;
  return title(task.name, {
    marks: badge(task.state),
    lines: [task.description, origin + (isUnexplained ? ` It ended because ${task.reason}.` : "")],
    actions: [
      task.best_version !== null && downloadButton(task.task, task.best_version, "Download model"),
      !task.ended && cancelButton(task.task),
    ],
  });
}

/** @param {number} number @returns {Page} */
export function taskPage(number) {
  /** What has been read, so that a refresh asks only for what is new. */
  const known = {
    versions: /** @type {Api.VersionView[]} */ ([]),
    turns: /** @type {Api.TurnView[]} */ ([]),
    specification: /** @type {Api.SpecificationView | null} */ (null),
    undoings: 0,
  };
  const run = RUN?.task === number ? RUN : undefined;
  const costs = new Later(() => api.costs(number));
  const lastSubmissions = new Later(() => {
    const latest = submissionsOf(known.turns).slice(0, SUBMISSIONS_EXAMINED);
    return Promise.all(latest.map(({ submission }) => api.submission(number, submission)));
  });

  return async () => {
    const task = await api.status(number);
    const undoings = task.disputes.filter((dispute) => dispute.outcome === "undone").length;
    if (undoings !== known.undoings) Object.assign(known, { versions: [], turns: [], undoings });
    const bySites = task.scored_by === "sites";
    const firstOpen = known.turns.findIndex((turn) => !turn.closed);
    const [versions, turns, specification, seats, series, siteScores] = await Promise.all([
      api.versions(number, bySites ? [] : known.versions), // a site may report any version late
      task.started ? api.turns(number, firstOpen < 0 ? known.turns : known.turns.slice(0, firstOpen)) : [],
      known.specification ?? api.specification(number),
      api.credits(number),
      api.creditSeries(number),
      bySites ? api.siteScores(number) : null,
    ]);
    Object.assign(known, { versions, turns, specification });
    costs.refresh();
    if (task.state === "failed") lastSubmissions.refresh();
    const submissions = submissionsOf(turns);

    function view() {
      const clock = taskClock(task, turns);
      const scores = scoreTiles(task, run?.test);
      const progress = task.started || !task.ended ? progressTiles(task, costs.value) : [];
      return [
        heading(task),
        task.state === "failed" && failureCard(task, turns, lastSubmissions.value ?? []),
        tiles(run ? scores : [...scores, ...progress]),
        predictionCard(task, specification),
        resultCard(task),
        disputesCard(number, task.disputes),
        siteScores && siteScoresCard(siteScores),
        run && testCards(run, task.metric),
        run && tiles(progress),
        scoreCard(task, versions, clock),
        (task.versions > 0 || !task.ended) && mapCard(task, seats),
        timelineCard(task, turns, clock),
        creditCard(task, seats, series),
        !task.ended && waitsCard(task),
        seats.length > 0 && nodesCard(seats, task.screened),
        reasonsCard("Training fails", task.faults),
        reasonsCard("Not taking part", task.left_out),
        submissions.length > 0 && submissionsCard(number, submissions, versions),
      ];
    }
    return { title: task.name, view, ticks: !task.ended, isPartial: () => !specification || costs.hasFailed };
  };
}
