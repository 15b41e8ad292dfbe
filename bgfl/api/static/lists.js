// The lists of tasks and of nodes.

import { badge, bar, code, h, memberLink, taskLink, title } from "#elements";
import { metricName, score, when, whole } from "#format";
import { REPUTATION_RULE } from "#node";
import { api } from "#source";
import { table } from "#table";

/** @import * as Api from "answers" */
/** @import { ComponentChildren as Content } from "preact" */
/** @import { Page } from "#main" */
/** @import { Column } from "#table" */

const PER_PAGE = 25;
export const NO_TASKS = ["No task has been published. Start one with ", code("bgfl publish TASK.toml")];

/** @type {Column<Api.TaskSummary>[]} */
const TASK_COLUMNS = [
  ["Task", (task) => task.task],
  ["Name", taskLink],
  ["State", (task) => badge(task.state)],
  [
    "Best",
    (task) => (task.best_score === null ? "–" : `${metricName(task.metric)} ${score(task.best_score)}`),
    "number",
  ],
  ["Round", (task) => [`${whole(task.round)} of ${whole(task.rounds)}`, bar(task.round / task.rounds)], "number"],
  ["Nodes", (task) => task.nodes, "number"],
  ["Versions", (task) => whole(task.versions), "number"],
  ["Publisher", (task) => task.publisher.name],
  ["Published", (task) => when(task.published)],
];

/** @type {Column<Api.NodeView>[]} */
const NODE_COLUMNS = [
  ["Node", (node) => [memberLink(node), " ", node.revoked && badge("revoked")]],
  ["Reputation", (node) => [node.reputation.toFixed(3), bar(node.reputation)]],
  ["Tasks", (node) => node.tasks.length, "number"],
  ["Can lead", (node) => (node.endpoint ? "yes" : "no")],
  ["Address", (node) => code(node.address), "prose"],
];

/** @param {string} heading @param {string} about @param {() => Content} rows */
const listed = (heading, about, rows) => ({
  title: heading,
  view: () => [title(heading, { lines: [about] }), h("section.card", { "aria-label": heading }, rows())],
});

/** @returns {Page} */
export const tasksPage = () => async () => {
  const tasks = (await api.tasks()).toReversed();
  return listed("Tasks", "Newest first.", () =>
    table("tasks", tasks, TASK_COLUMNS, {
      key: (task) => task.task,
      none: NO_TASKS,
      perPage: PER_PAGE,
      growsAtTop: true,
    }),
  );
};

/** @returns {Page} */
export const nodesPage = () => async () => {
  const [nodes, none] = [await api.nodes(), "No node has been admitted."];
  return listed("Nodes", REPUTATION_RULE, () =>
    table("nodes", nodes, NODE_COLUMNS, { key: (node) => node.address, none, perPage: PER_PAGE }),
  );
};
