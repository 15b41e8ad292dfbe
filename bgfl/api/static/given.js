// What bgfl/api/page.py puts into the page.

/** @import { RunFacts } from "answers" */

/** @type {{ snapshot: Record<string, any> | null, better: Record<string, "higher" | "lower" | undefined> }} */
const given = JSON.parse(document.getElementById("given")?.textContent ?? "");

/** In a run's report, the API's answers by their paths. */
export const SNAPSHOT = given.snapshot;
/** @type {RunFacts | undefined} */
export const RUN = SNAPSHOT?.["/run"];
/** Which way is better, by metric. */
export const BETTER = given.better;
