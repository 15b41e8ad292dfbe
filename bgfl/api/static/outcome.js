// The top of a task's page: why it failed, what it predicts, its result and what it cost.

import { badge, bar, card, code, facts, h, note, tile, versionLink } from "#elements";
import {
  bytes,
  compact,
  counted,
  direction,
  duration,
  mainMetrics,
  metricName,
  score,
  secondsBetween,
  sentence,
  some,
  whole,
} from "#format";

/** @import * as Api from "answers" */

const NAMES_SHOWN = 30;
const VOTERS_SHOWN = 12;
const CAUSES_SHOWN = 4;
const AGGREGATION = {
  masked: "Yes. Only sums of three organisations or more are opened",
  open: "No. Whoever holds the task's key can read each site's update",
};
const CHOSEN = {
  shared: ", with the best validation score",
  sites: "; the last is taken unless most organisations score another better",
};
const SCORED_ON = {
  shared: "Validation rows that the publisher shared. Voters measured each score",
  sites: "Each site's own rows. The sites report the scores, which nobody can measure again",
};

/** The commonest first. @param {string[]} causes @param {(count: number, cause: string) => string} words */
function tally(causes, words) {
  const groups = [...Map.groupBy(causes, (cause) => cause)].sort(([, a], [, b]) => b.length - a.length);
  return groups.slice(0, CAUSES_SHOWN).map(([cause, all]) => h("li", null, words(all.length, cause)));
}

/** @param {Api.TaskStatus} task @param {Api.TurnView[]} turns @param {Api.SubmissionDetail[]} latest */
export function failureCard(task, turns, latest) {
  const keptNothing = turns.filter((turn) => turn.outcome === "accepted" && !turn.version).length;
  const agreed = latest.filter((made) => made.outcome === "accepted"); // any other holds only its leader's word
  const rulings = agreed.flatMap((made) => made.verdicts).flatMap((member) => member.rulings);
  const dropped = rulings.filter((ruling) => !ruling.weight).map((ruling) => ruling.reason);
  const objections = latest.flatMap((made) => made.votes).flatMap((vote) => vote.reason ?? []);
  const lately = `In the last ${counted(latest.length, "submission")}`;
  const causes = [
    keptNothing > 0 &&
      h("li", null, `${counted(keptNothing, "submission")} passed the vote, but gave no update any weight.`),
    tally(dropped, (count, reason) => `${lately}, ${counted(count, "update")} got no weight: “${reason}”.`),
    tally(objections, (count, reason) => `${lately}, ${counted(count, "vote")} said: “${reason}”.`),
    tally(
      task.left_out.map((node) => node.reason || "no reason given"),
      (count, reason) => `${counted(count, "node")} did not take part: “${reason}”.`,
    ),
  ];
  const reason = h("p.lead", null, `${sentence(task.reason ?? "")}.`);
  return card("Why it failed", [reason, h("ul.causes", null, causes)], { kind: "failure" });
}

/** @param {Api.SpecificationView} specification */
export function predicted({ target, classes }) {
  return target ?? (classes.length ? "a class" : "a quantity");
}

/** @param {Api.SpecificationView} specification */
function unitOf({ target, settings }) {
  if (!settings["data.remaining_life"]) return target ? `That of the column “${target}”` : "That of the targets";
  return settings["data.time"] ? `That of the column “${settings["data.time"]}”` : "Rows until failure";
}

/** @param {Api.TaskStatus} task @param {Api.SpecificationView | null} specification */
export function predictionCard(task, specification) {
  const kind = task.best_version === null ? undefined : "half";
  const fromChain = {
    Masked: task.aggregation && AGGREGATION[task.aggregation],
    "Scored on": SCORED_ON[task.scored_by],
  };
  if (!specification) {
    const missing = note("IPFS has not supplied the task's specification.");
    return card("What it predicts", [missing, facts(fromChain)], { kind });
  }
  const { classes, columns, input_shape, settings } = specification;
  const rows = Number(settings["data.window"]) > 1 ? `, over ${settings["data.window"]} rows` : "";
  const body = facts({
    Predicts: h("strong", null, predicted(specification)),
    Classes: some(classes, NAMES_SHOWN),
    Unit: !classes.length && unitOf(specification),
    From: columns.length ? some(columns, NAMES_SHOWN) + rows : `Arrays of ${input_shape.join(" × ")} numbers`,
    Updates: `${task.screened ? "Screened" : "Not screened"}, and combined by ${settings.strategy}`,
    ...fromChain,
  });
  return card("What it predicts", body, { kind });
}

/** @param {Api.TaskStatus} task */
export function resultCard(task) {
  const { vetting } = task;
  if (task.best_version === null || !vetting) return null;
  const version = [
    versionLink(task.task, task.best_version, `Version ${task.best_version}`),
    ` of ${whole(task.versions)}`,
  ];
  const body = facts({
    Model: [version, CHOSEN[task.scored_by]],
    CID: code(task.model_cid),
    Check: [badge(vetting.state), " ", vetting.summary],
    "Accepted by": some(vetting.accepted_by, VOTERS_SHOWN),
    "Opposed by": some(vetting.opposed_by, VOTERS_SHOWN),
    Ended: task.reason && sentence(task.reason),
  });
  return card(task.state === "finished" ? "Result" : "Best so far", body, { kind: "half" });
}

/** @param {Api.TaskStatus} task @param {Record<string, number>} test */
export function scoreTiles({ best_version, best_score, metric, scored_by }, test = {}) {
  if (best_version === null) return [];
  return [
    tile(`${scored_by === "sites" ? "Sites'" : "Best"} ${metricName(metric)}`, score(best_score), [
      scored_by === "shared" && "on validation; ",
      direction(metric),
    ]),
    mainMetrics(test).map((name) => tile(`Test ${metricName(name)}`, score(test[name]), direction(name))),
  ];
}

/** @param {Api.Costs | undefined} costs */
function trafficTile(costs) {
  if (costs?.wire_bytes) {
    const { wide_area, uplink } = costs.wire_bytes;
    return tile("Traffic", bytes(wide_area), `counted between sites; uplink ${bytes(uplink)}`);
  }
  if (!costs?.model_bytes) return tile("Update traffic", "–", costs && "IPFS has not supplied the model's size");
  const sum = `${whole(costs.updates ?? 0)} in the ledger × ${bytes(costs.model_bytes)}, uncompressed`;
  return tile("Update traffic", bytes(costs.update_bytes ?? 0), sum);
}

/** @param {Api.TaskStatus} task @param {Api.Costs | undefined} costs */
export function progressTiles(task, costs) {
  const seconds = task.started ? Math.max(0, Math.round(secondsBetween(task.started, task.ended))) : 0;
  const groups = task.groups.filter((group) => !group.merged_into).length;
  return [
    tile("Round", `${whole(task.round)} of ${whole(task.rounds)}`, bar(task.round / task.rounds)),
    tile("Versions", whole(task.versions), task.started && `in ${seconds ? duration(seconds) : "under 1 s"}`),
    tile("Nodes", whole(task.nodes), task.started ? `in ${counted(groups, "group")}` : "joined"),
    tile(
      "Gas",
      costs ? compact(costs.gas) : "–",
      costs?.gas_per_update ? `${whole(costs.gas_per_update)} an update` : null,
    ),
    trafficTile(costs),
    task.privacy && tile("Privacy", `ε ${task.privacy.epsilon}`, `at δ ${task.privacy.delta}, at most, for each site`),
  ];
}
