// Routing, the frame around every page, and keeping the page in step with the chain.

import { dismiss, tokenDialog } from "#actions";
import { comparePage } from "#compare";
import { badge, button, empty, h, link, title } from "#elements";
import { sentence } from "#format";
import { RUN } from "#given";
import { nodesPage, tasksPage } from "#lists";
import { nodePage } from "#node";
import { arrive, forgetChoices } from "#place";
import { isDark, redraw, show, switchTheme } from "#screen";
import { api, Refusal } from "#source";
import { submissionPage, versionPage } from "#submission";
import { taskPage } from "#task";

/** @import { ComponentChildren as Content } from "preact" */

/**
 * @typedef {object} Shown
 * @property {string} title
 * @property {() => Content} view
 * @property {boolean} [ticks] Whether it changes with the clock alone.
 * @property {() => boolean} [isPartial] Whether something was missing that is worth asking for again.
 */
/** @typedef {() => Promise<Shown>} Page Reads what it shows, and is called again whenever the chain has news. */
/** @typedef {{ id: number, path: string, page: Page, shown?: Shown, fault?: Refusal, isBusy?: boolean, readAt?: number, events?: number }} Visit */

/** @type {[RegExp, (...parts: string[]) => Page][]} */
const ROUTES = [
  [/^\/tasks\/(\d+)\/versions\/(\d+)$/, (task, version) => versionPage(Number(task), Number(version))],
  [/^\/tasks\/(\d+)\/submissions\/(\d+)$/, (task, submission) => submissionPage(Number(task), Number(submission))],
  [/^\/tasks\/(\d+)$/, (task) => taskPage(Number(task))],
  [/^\/tasks\/?$/, tasksPage],
  [/^\/compare$/, comparePage],
  [/^\/nodes\/(0x[0-9a-fA-F]{40})$/, nodePage],
  [/^\/nodes\/?$/, nodesPage],
];
const SECTIONS = RUN ? ["tasks", "nodes"] : ["tasks", "compare", "nodes"];
const POLL_MILLISECONDS = 500;
const RETRY_MILLISECONDS = 5000;
/** @type {Visit} */
let visit;
/** @type {{ instance?: string, events?: number, fault?: Refusal }} */
let server = {};
let visits = 0;

/** @param {string} why @returns {Shown} */
function notFound(why) {
  const view = () => [title("Not found"), empty([`${sentence(why)}. `, link("/tasks", "See the tasks")])];
  return { title: "Not found", view };
}

/** @param {string} path @returns {Page} */
function pageAt(path) {
  for (const [pattern, makePage] of ROUTES) {
    const match = path.match(pattern);
    if (match) return makePage(...match.slice(1));
  }
  return async () => notFound("there is no such page");
}

/** @param {unknown} error */
function asRefusal(error) {
  if (error instanceof Refusal) return error;
  reportError(error);
  return new Refusal(0, "the page could not use the server's answer");
}

/** @param {Visit} at */
async function read(at) {
  Object.assign(at, { isBusy: true, fault: undefined, events: server.events });
  try {
    at.shown = await at.page();
  } catch (error) {
    const refusal = asRefusal(error);
    if (refusal.status === 404 || refusal.status === 422) at.shown = notFound(refusal.message);
    else at.fault = refusal;
  }
  Object.assign(at, { isBusy: false, readAt: performance.now() });
  redraw();
}

/** @param {number} scrolled */
async function open(scrolled) {
  const path = location.hash.slice(1).replace(/^\/?$/, RUN ? `/tasks/${RUN.task}` : "/tasks");
  const opened = { id: ++visits, path, page: pageAt(path) };
  visit = opened;
  redraw();
  await read(opened);
  if (visit === opened) setTimeout(() => scrollTo(0, scrolled)); // by then the charts have their heights
}

/** A browser gives one server six connections, so each tab asks briefly rather than holding an event stream. */
async function poll() {
  const [before, wasDown] = [server, server.fault];
  try {
    const { instance, events } = await api.health();
    server = { instance, events };
  } catch (error) {
    server = { ...before, fault: asRefusal(error) };
  }
  if (before.instance && server.instance !== before.instance) {
    forgetChoices(); // another server may have another chain, so nothing that was read or asked still holds
    dismiss();
    open(scrollY);
  } else if (!server.fault && !visit.isBusy && (wasDown || isStale())) read(visit);
  else if (server.fault || wasDown || visit.shown?.ticks) redraw();
  setTimeout(poll, POLL_MILLISECONDS);
}

function isStale() {
  const isDue = performance.now() - (visit.readAt ?? 0) > RETRY_MILLISECONDS;
  return visit.events !== server.events || (isDue && Boolean(visit.fault ?? visit.shown?.isPartial?.()));
}

/** @param {Refusal | undefined} fault */
function header(fault) {
  const circles = [
    [12, 6],
    [6, 17],
    [18, 17],
  ].map(([cx, cy]) => h("circle", { cx, cy, r: 5 }));
  const brand = link("/", [h("svg", { viewBox: "0 0 24 24", "aria-hidden": true }, circles), "BGFL"], {
    class: "brand",
  });
  const tabs = SECTIONS.map((name) =>
    link(`/${name}`, sentence(name), { "aria-current": visit.path.startsWith(`/${name}`) ? "page" : undefined }),
  );
  const trouble = fault && (fault.status === 503 ? "chain down" : "disconnected");
  const state = RUN ? "report" : (trouble ?? (server.instance ? "live" : "connecting"));
  return h(
    "header",
    null,
    brand,
    h("nav", { "aria-label": "Sections" }, tabs),
    h("span", { id: "connection", role: "status" }, badge(state)),
    button(isDark() ? "Light" : "Dark", switchTheme),
  );
}

show(() => {
  const [{ shown, id }, fault] = [visit, server.fault ?? visit.fault];
  document.title = `${shown?.title ?? (fault ? "Unavailable" : "Loading")} · BGFL`;
  const warning = fault && `${sentence(fault.message)}. Trying again; what is shown may be out of date.`;
  return [
    header(fault),
    h("p", { id: "banner", role: "alert", hidden: !fault }, warning),
    h("main", { tabindex: -1 }, shown ? h("div.page", { key: id }, shown.view()) : empty("Loading…")),
    tokenDialog(),
  ];
});
addEventListener("hashchange", () => {
  open(arrive());
  document.querySelector("main")?.focus({ preventScroll: true });
});
if (!RUN) server = await api.health().catch((error) => ({ fault: asRefusal(error) }));
open(0);
if (!RUN) setTimeout(poll, POLL_MILLISECONDS);
