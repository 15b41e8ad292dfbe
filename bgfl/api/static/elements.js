// Building blocks, drawn by Preact. Text is only ever added as text, never as markup.

import { createElement } from "preact";
import { percent } from "#format";
import { recall, remember } from "#place";

/** @import * as Api from "answers" */
/** @import { ComponentChildren as Content, VNode } from "preact" */

const GROUP_COLOURS = 7;
export const TONES = {
  good: ["finished", "accepted", "helpful", "best", "live", "verified", "upheld"],
  bad: [
    ...["failed", "refused", "harmful", "expired", "discarded", "revoked", "no weight", "disputed", "undone"],
    ...["disconnected", "chain down"],
  ],
  busy: ["open", "running", "pending", "leader"],
};

/**
 * @param {string} tag It may carry classes, as in "div.card.wide".
 * @param {Record<string, unknown> | null} [attributes]
 * @param {Content[]} children
 * @returns {VNode<any>}
 */
export function h(tag, attributes, ...children) {
  const [name, ...classes] = tag.split(".");
  return createElement(name, { class: classes.join(" ") || undefined, ...attributes }, ...children);
}

/** In a frame made from text, an address is relative to the page around it. @param {MouseEvent} event */
function stayInFrame(event) {
  if (location.protocol !== "about:" || !(event.currentTarget instanceof Element)) return;
  event.preventDefault();
  location.hash = event.currentTarget.getAttribute("href") ?? "";
}

/** @param {string} path @param {Content} content @param {Record<string, unknown>} [attributes] */
export const link = (path, content, attributes) =>
  h("a", { href: `#${path}`, onClick: stayInFrame, ...attributes }, content);
/** @param {{ address: string, name: string } | null} node */
export const nodeLink = (node) => (node ? link(`/nodes/${node.address}`, node.name) : "nobody");
/** With its organisation, unless it is one of its own. @param {Api.Who & { organisation: string }} node */
export const memberLink = (node) => [
  nodeLink(node),
  node.organisation !== node.name && h("bdi.faint", null, ` of ${node.organisation}`),
];
/** @param {{ task: number, name: string }} task */
export const taskLink = (task) => link(`/tasks/${task.task}`, task.name.trim() || "(no name)");
/** @param {number} task @param {number} version @param {Content} [words] */
export const versionLink = (task, version, words = `version ${version}`) =>
  link(`/tasks/${task}/versions/${version}`, words);
/** @param {number} task @param {number} submission */
export const submissionLink = (task, submission) => link(`/tasks/${task}/submissions/${submission}`, submission);

/** @param {number | null} group */
export const groupToken = (group) => (group ? `--group-${(group - 1) % GROUP_COLOURS}` : "--idle");
/** @param {number | null} group */
export const swatch = (group) => h("span.swatch", { style: { background: `var(${groupToken(group)})` } });
/** @param {number | null} group */
export const groupTag = (group) => (group ? [swatch(group), group] : "left");
/** @param {string | null | undefined} text */
export const code = (text) => (text ? h("code", null, text) : null);
/** @param {Content} text */
export const empty = (text) => h("p.empty", null, text);
/** @param {Content} text */
export const note = (text) => h("p.faint.small", null, text);
/** @param {number} share */
export const bar = (share) => h("span.bar", null, h("span", { style: { width: percent(Math.min(1, share)) } }));
/** @param {string} label @param {() => void} onClick @param {Record<string, unknown>} [attributes] */
export const button = (label, onClick, attributes) => h("button", { type: "button", onClick, ...attributes }, label);

/** @param {string} word @param {string} [tone] */
export function badge(word, tone = Object.entries(TONES).find(([, words]) => words.includes(word))?.[0]) {
  return h(tone ? `span.badge.${tone}` : "span.badge", null, word);
}

/** @param {string} heading @param {{ marks?: Content, lines?: Content[], actions?: Content }} [parts] */
export function title(heading, { marks, lines = [], actions } = {}) {
  const below = lines.map((line) => (line ? h("p.faint", null, line) : null));
  const words = h("div", null, h("h1", null, h("bdi", null, heading), marks), below);
  return h("div.title", null, words, h("div.actions", null, actions));
}

/** @param {string} heading @param {Content} body @param {{ kind?: string, tools?: Content }} [options] */
export function card(heading, body, { kind, tools } = {}) {
  const head = h("div.card-head", null, h("h2", null, heading), tools);
  return h(kind ? `section.card.${kind}` : "section.card", { key: heading, "aria-label": heading }, head, body);
}

/** Those with no value are left out. @param {Record<string, Content>} entries */
export function facts(entries) {
  const pairs = Object.entries(entries).map(([name, value]) =>
    value || value === 0 ? [h("dt", null, name), h("dd", null, value)] : null,
  );
  return h("dl.facts", null, pairs);
}

/** @param {string} name @param {Content} figure @param {Content} [below] */
export function tile(name, figure, below) {
  return h(
    "div.tile",
    { key: name },
    h("dt", null, name),
    h("dd.figure", null, figure),
    h("dd.faint.small", null, below),
  );
}

/** @param {Content[]} all */
export const tiles = (all) => all.length > 0 && h("dl.tiles", null, all);

/** Buttons of which one is pressed. @param {string} name @param {string[]} labels */
export function choice(name, labels) {
  const chosen = recall(name, labels[0]);
  const buttons = labels.map((label) =>
    button(label, () => remember(name, label), { "aria-pressed": label === chosen }),
  );
  return { chosen, buttons: h("div.switch", null, buttons) };
}
