// How a task's score and its nodes' credit have moved.

import { chart, colour, countAxis, timeAxis, valueAxis } from "#chart";
import { card, choice, empty, groupToken } from "#elements";
import { direction, metricName, score, sentence } from "#format";

/** @import * as Api from "answers" */
/** @import Plot from "uplot" */
/** @import { Clock } from "#timeline" */

const MOST_DOTS = 40;
/** @type {Plot.Scales} */
export const CREDIT_SCALES = { x: { time: false }, y: { range: [0, 1] } };

/** @param {string} token @param {number} size */
const dot = (token, size) => ({ show: true, size, fill: () => colour(token), stroke: () => colour(token) });

/** @param {Api.TaskStatus} task */
const scoredOn = (task) => (task.scored_by === "sites" ? "on the sites' own rows" : "on the validation rows");

/** @param {Api.TaskStatus} task @param {Api.VersionView[]} versions @param {Clock} clock */
export function scoreCard(task, versions, clock) {
  const scored = versions.slice(1).filter((each) => each.score !== null);
  if (!scored.length)
    return (
      !task.ended &&
      card("Score", empty(versions.length > 1 ? "No version has been scored yet." : "No version has been made yet."), {
        kind: "wide",
      })
    );
  const by = choice("score", ["By version", "By time"]);
  const [byTime, hasDots] = [by.chosen === "By time", scored.length <= MOST_DOTS];
  const figure = chart({
    name: `score ${by.chosen}`,
    label: "The score of each version",
    hint: `${sentence(metricName(task.metric))} ${scoredOn(task)}; ${direction(task.metric)}. The large dot is the result.`,
    shape: `${hasDots}`,
    options: {
      series: [
        {},
        { stroke: () => colour("--accent"), width: 2, points: { ...dot("--accent", 4), show: hasDots } },
        { stroke: () => colour("--good"), points: dot("--good", 10) },
      ],
      scales: { x: { time: false, range: (_, from, to) => (from < to ? [from, to] : [0, 2 * to || 1]) } },
      axes: [byTime ? timeAxis() : countAxis(), valueAxis()],
    },
    data: [
      scored.map((each) => (byTime ? clock.ofVersion(each) : each.version)),
      scored.map((each) => each.score),
      scored.map((each) => (each.version === task.best_version ? each.score : null)),
    ],
    read(plot, left) {
      const each = scored[plot.posToIdx(left)];
      const text = each && `Version ${each.version}: ${score(each.score)}, from group ${each.group}`;
      return each && { text, path: `/tasks/${task.task}/versions/${each.version}` };
    },
  });
  return card("Score", figure, { kind: "wide", tools: by.buttons });
}

/** @param {Api.TaskStatus} task @param {Api.Credit[]} seats @param {Api.CreditSeries} series */
export function creditCard(task, seats, { submissions, credits }) {
  const kind = task.ended ? undefined : "wide";
  if (submissions.length < 2) {
    return !task.ended && card("Credit over time", empty("No submission has moved any credit yet."), { kind });
  }
  const nodes = seats.filter((node) => node.address in credits);
  const width = nodes.length > MOST_DOTS ? 1 : 1.5;
  const lines = nodes.map((node) => ({ stroke: () => colour(groupToken(node.group)), width, points: { show: false } }));
  const figure = chart({
    name: "credit",
    label: "Each node's credit over time",
    hint: "One line for each node, in its group's colour, by submission.",
    shape: nodes.map((node) => node.group).join(),
    options: {
      series: [{}, ...lines],
      scales: CREDIT_SCALES,
      axes: [countAxis(), valueAxis()],
      cursor: { points: { show: false } },
    },
    data: [submissions, ...nodes.map((node) => credits[node.address])],
    read(plot, left, top) {
      const at = plot.posToIdx(left);
      /** @param {Api.Credit} node */
      const distance = (node) => Math.abs((credits[node.address][at] ?? Infinity) - plot.posToVal(top, "y"));
      const node = nodes.reduce((nearest, other) => (distance(other) < distance(nearest) ? other : nearest));
      const credit = credits[node.address][at]?.toFixed(3);
      return credit
        ? { text: `${node.name}: ${credit} after submission ${submissions[at]}`, path: `/nodes/${node.address}` }
        : null;
    },
  });
  return card("Credit over time", figure, { kind });
}
