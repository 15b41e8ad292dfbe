// How the result does at each site, in a task with no shared rows.

import { card, h, memberLink, note } from "#elements";
import { mainMetrics, metricName, score, sentence } from "#format";
import { table } from "#table";

/** @import * as Api from "answers" */
/** @import { Column } from "#table" */

/** @param {Api.SiteScores} reported */
export function siteScoresCard({ version, metric, pooled, sites }) {
  const names = [...new Set([metric, ...mainMetrics(pooled)])];
  /** @type {Column<Api.SiteScore>[]} */
  const columns = [["Site", memberLink]];
  for (const name of names) columns.push([sentence(metricName(name)), (site) => score(site.scores[name]), "number"]);
  columns.push([`${sentence(metricName(metric))} at the start`, (site) => score(site.first_scores[metric]), "number"]);
  const together = names.filter((name) => name in pooled).map((name) => `${metricName(name)} ${score(pooled[name])}`);
  return card("Each site's score", [
    together.length > 0 && h("p", null, `Pooled: ${together.join(", ")}.`),
    table("sites", sites, columns, { key: (site) => site.address, perPage: 8 }),
    note([
      `Each site reports version ${version} on rows that it holds out, so nobody can check a score. `,
      "Pooling leaves out the highest and the lowest third. A dash means too few rows, or no report.",
    ]),
  ]);
}
