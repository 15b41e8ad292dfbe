// Tasks side by side: those that predict the same thing, ranked by score, with the settings in which they differ.

import { badge, card, empty, note, taskLink, title } from "#elements";
import { advantage, direction, duration, metricName, score, secondsBetween, whole } from "#format";
import { NO_TASKS } from "#lists";
import { predicted } from "#outcome";
import { api } from "#source";
import { table } from "#table";

/** @import { SpecifiedTask as Task } from "answers" */
/** @import { Page } from "#main" */
/** @import { Column } from "#table" */

const SHOWN_ELSEWHERE = new Set(["name", "description", "dataset", "metric"]);

/** @param {Task} task @param {string} name */
function setting({ specification }, name) {
  const value = specification?.settings[name];
  if (Array.isArray(value)) return value.join(", ") || "none";
  return value === null ? "not set" : `${value ?? "?"}`;
}

/** @param {Task[]} tasks */
function differingSettings(tasks) {
  const known = tasks.filter((task) => task.specification);
  const names = new Set(known.flatMap((task) => Object.keys(task.specification?.settings ?? {})));
  return [...names.difference(SHOWN_ELSEWHERE)].filter(
    (name) => new Set(known.map((task) => setting(task, name))).size > 1,
  );
}

/** The best first, and those with no score last. @param {Task} a @param {Task} b */
function byScore(a, b) {
  if (a.best_score !== null && b.best_score !== null) return advantage(a.metric, b.best_score, a.best_score);
  return Number(a.best_score === null) - Number(b.best_score === null);
}

/** @param {Task} task */
function subject({ dataset, specification, metric, scored_by }) {
  const what = specification ? predicted(specification) : "an unknown target";
  return `Predicting ${what} in “${dataset}”, by ${metricName(metric)}${scored_by === "sites" ? " at the sites" : ""}`;
}

/** @param {string} heading @param {Task[]} tasks */
function comparison(heading, tasks) {
  const [{ metric }] = tasks;
  const names = differingSettings(tasks);
  /** @type {Column<Task>[]} */
  const columns = [
    ["Task", (task) => task.task],
    ["Name", taskLink],
    [`Best ${metricName(metric)}`, (task) => score(task.best_score), "number"],
    ["State", (task) => badge(task.state)],
    ["Updates", (task) => task.aggregation ?? "–"],
    ["Rounds", (task) => whole(task.round), "number"],
    ["Nodes", (task) => whole(task.nodes), "number"],
    ["Took", ({ started, ended }) => (started && ended ? duration(secondsBetween(started, ended)) : "–"), "number"],
  ];
  for (const name of names) columns.push([name, (task) => setting(task, name)]);
  const others = names.length ? "Settings that are not shown are the same in all." : "Their settings are the same.";
  const settings = tasks[0].specification ? tasks.length > 1 && others : "IPFS has not supplied the settings.";
  return card(heading, [
    table(heading, tasks.toSorted(byScore), columns, { key: (task) => task.task, perPage: 25 }),
    note([`Best first; ${direction(metric)}. `, settings]),
  ]);
}

/** @returns {Page} */
export const comparePage = () => async () => {
  const tasks = (await api.specifiedTasks()).toReversed();
  const about = "A score compares only with those of tasks that were scored on the same rows.";
  const view = () => [
    title("Compare", { lines: [about] }),
    tasks.length
      ? [...Map.groupBy(tasks, subject)].map(([heading, alike]) => comparison(heading, alike))
      : empty(NO_TASKS),
  ];
  return { title: "Compare", view, isPartial: () => tasks.some((task) => !task.specification) };
};
