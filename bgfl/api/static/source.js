// Where the figures come from: the REST API, or in a run's report, a snapshot of its answers.

import { SNAPSHOT } from "#given";
import { redraw } from "#screen";

/** @import * as Api from "answers" */

const PAGE_SIZE = 1000;
const PATIENCE_MILLISECONDS = 60_000;
const HEALTH_MILLISECONDS = 4000;

export class Refusal extends Error {
  /** @param {number} status 0 if there was no answer. @param {string} message */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** @param {unknown} error @returns {never} */
function unanswered(error) {
  const isLate = error instanceof DOMException && error.name === "TimeoutError";
  throw new Refusal(0, isLate ? "the server does not answer" : "the server cannot be reached");
}

/** @param {string} path @param {RequestInit} options */
export async function request(path, options) {
  const response = await fetch(`v1${path}`, options).catch(unanswered);
  if (response.ok) return response;
  const { detail } = await response.json().catch(() => ({}));
  throw new Refusal(response.status, typeof detail === "string" ? detail : `the server answered ${response.status}`);
}

/** @param {string} path @returns {Promise<any>} */
async function get(path, patience = PATIENCE_MILLISECONDS) {
  if (!SNAPSHOT) return (await request(path, { signal: AbortSignal.timeout(patience) })).json().catch(unanswered);
  if (path in SNAPSHOT) return SNAPSHOT[path];
  throw new Refusal(404, "that is not in this report");
}

/**
 * A whole list. `settled` is its beginning, where that is known and can no longer change.
 * @template T @param {string} path @param {T[]} [settled] @returns {Promise<T[]>}
 */
async function list(path, settled = []) {
  if (SNAPSHOT) return (await get(path)).items;
  let items = settled;
  for (let offset = settled.length; offset !== null; ) {
    const page = await get(`${path}?offset=${offset}&limit=${PAGE_SIZE}`);
    [items, offset] = [items.concat(page.items), page.next];
  }
  return items;
}

export const api = {
  /** @type {() => Promise<Api.Health>} */
  health: () => get("/health", HEALTH_MILLISECONDS),
  /** @type {() => Promise<Api.TaskSummary[]>} */
  tasks: () => list("/tasks"),
  /** @type {() => Promise<Api.SpecifiedTask[]>} */
  specifiedTasks: () => list("/specifications"),
  /** @type {(task: number) => Promise<Api.TaskStatus>} */
  status: (task) => get(`/tasks/${task}`),
  /** @type {(task: number) => Promise<Api.SpecificationView | null>} */
  specification: (task) => get(`/tasks/${task}/specification`),
  /** @type {(task: number) => Promise<Api.SiteScores | null>} */
  siteScores: (task) => get(`/tasks/${task}/scores`),
  /** @type {(task: number, settled: Api.VersionView[]) => Promise<Api.VersionView[]>} */
  versions: (task, settled) => list(`/tasks/${task}/models`, settled),
  /** @type {(task: number, version: number) => Promise<Api.VersionView>} */
  version: (task, version) => get(`/tasks/${task}/models/${version}`),
  /** @type {(task: number, submission: number) => Promise<Api.SubmissionDetail>} */
  submission: (task, submission) => get(`/tasks/${task}/submissions/${submission}`),
  /** @type {(task: number, settled: Api.TurnView[]) => Promise<Api.TurnView[]>} */
  turns: (task, settled) => list(`/tasks/${task}/turns`, settled),
  /** @type {(task: number) => Promise<Api.Credit[]>} */
  credits: (task) => list(`/tasks/${task}/credits`),
  /** @type {(task: number) => Promise<Api.CreditSeries>} */
  creditSeries: (task) => get(`/tasks/${task}/credits/series`),
  /** @type {(task: number) => Promise<Api.Costs>} */
  costs: (task) => get(`/tasks/${task}/costs`),
  /** @type {() => Promise<Api.NodeView[]>} */
  nodes: () => list("/nodes"),
  /** @type {(address: string) => Promise<Api.NodeView>} */
  node: (address) => get(`/nodes/${address}`),
  /** @type {(address: string) => Promise<Api.Participation[]>} */
  nodeTasks: (address) => list(`/nodes/${address}/tasks`),
  /** @type {(address: string) => Promise<Api.CreditMove[]>} */
  nodeCredits: (address) => list(`/nodes/${address}/credits`),
  /** @type {(address: string) => Promise<{ items: Api.UpdateView[], total: number }>} */
  latestUpdates: (address) => get(`/nodes/${address}/updates`),
};

/**
 * A figure that can be slow, such as one from receipts or IPFS. The page does not wait for it.
 * @template T
 */
export class Later {
  /** @type {T | undefined} */
  value;
  hasFailed = false;
  #fetch;
  #isBusy = false;
  #isStale = false;

  /** @param {() => Promise<T>} fetch */
  constructor(fetch) {
    this.#fetch = fetch;
  }

  /** One request runs at a time, and all the calls that come meanwhile are answered by one more. */
  async refresh() {
    this.#isStale = true;
    if (this.#isBusy) return;
    this.#isBusy = true;
    while (this.#isStale) {
      this.#isStale = false;
      try {
        [this.value, this.hasFailed] = [await this.#fetch(), false];
      } catch (error) {
        if (!(error instanceof Refusal)) reportError(error);
        this.hasFailed = true;
      }
      redraw();
    }
    this.#isBusy = false;
  }
}
