// What a run measured on its test rows: where the model errs, and whether federating paid.

import { card, h, note } from "#elements";
import { advantage, counted, direction, mainMetrics, metricName, score, sentence, tick, whole } from "#format";
import { table } from "#table";

/** @import * as Api from "answers" */
/** @import { Column } from "#table" */

const PLOT = { left: 72, top: 10, width: 400, height: 204 };
const DARKEST = 55;
const CLASSES_IN_HALF = 6;

/** @param {Api.Confusion} confusion */
function confusionMatrix({ classes, counts }) {
  const names = classes.map((name) => name ?? h("em", null, "all others"));
  const rows = counts.map((row, actual) => {
    const total = row.reduce((sum, count) => sum + count);
    const cells = row.map((count, predicted) => {
      const tone = `var(${actual === predicted ? "--good" : "--bad"}) ${(DARKEST * count) / (total || 1)}%`;
      return h(
        count ? "td" : "td.faint",
        { style: { background: `color-mix(in srgb, ${tone}, transparent)` } },
        whole(count),
      );
    });
    return h("tr", null, h("th", { scope: "row" }, names[actual]), cells);
  });
  const head = h(
    "tr",
    null,
    h("th", null, "Actual ↓ Predicted →"),
    names.map((name) => h("th", { scope: "col" }, name)),
  );
  return [
    h("div.scroll", null, h("table.matrix", null, h("thead", null, head), h("tbody", null, rows))),
    note("Test rows. The diagonal is right, and a stronger colour is a larger share of its row."),
  ];
}

/** @param {Api.Residuals} residuals */
function residualPlot({ predicted: [least, most], reach, counts }) {
  const { left, top, width, height } = PLOT;
  const [across, up, fullest] = [width / counts.length, height / counts[0].length, Math.max(...counts.flat())];
  const dots = counts.flatMap((column, x) =>
    column.map((count, y) => {
      const place = { cx: left + (x + 0.5) * across, cy: top + height - (y + 0.5) * up };
      const r = 1.5 + (up / 2 - 1.5) * Math.sqrt(count / fullest);
      return count > 0 && h("circle", { ...place, r }, h("title", null, counted(count, "row")));
    }),
  );
  /** @param {number} value */
  const short = (value) => tick(Number(value.toPrecision(3)));
  const levels = [1, 0, -1].map((sign) => {
    const y = top + (height * (1 - sign)) / 2;
    const line = h(sign ? "line" : "line.zero", { x1: left, x2: left + width, y1: y, y2: y });
    return [line, h("text", { x: left - 6, y: y + 4, "text-anchor": "end" }, short(sign * reach))];
  });
  const marks = ["start", "middle", "end"].map((anchor, half) => {
    const place = { x: left + (half * width) / 2, y: top + height + 18, "text-anchor": anchor };
    return h("text", place, short(least + (half * (most - least)) / 2));
  });
  const viewBox = `0 0 ${left + width + 4} ${top + height + 24}`;
  return [
    h("svg.residuals", { viewBox, role: "img", "aria-label": "Residuals by predicted value" }, levels, marks, dots),
    note("Actual less predicted (up), by predicted value (across), on the test rows. A larger dot is more rows."),
  ];
}

/** @param {Api.Confusion | Api.Residuals | null} errors @param {string} [kind] */
function errorsCard(errors, kind) {
  if (!errors) return null;
  if ("classes" in errors) return card("Confusion matrix", confusionMatrix(errors), { kind });
  return card("Residuals", residualPlot(errors), { kind });
}

/** @param {Api.Baselines | null} baselines @param {string} metric */
function baselinesCard(baselines, metric) {
  if (!baselines) return null;
  const { alone, federation, pooled } = baselines;
  const sites = Object.entries(alone).map(([name, scores]) => ({ who: `${name} alone`, scores }));
  const rows = [{ who: "Federation", scores: federation }, { who: "All rows pooled", scores: pooled }, ...sites];
  /** @type {Column<(typeof rows)[number]>[]} */
  const columns = mainMetrics(federation)
    .filter((name) => name !== "loss")
    .map((name) => [sentence(metricName(name)), ({ scores }) => score(scores[name]), "number"]);
  const gained = sites.filter(
    ({ scores }) => !(metric in scores) || advantage(metric, federation[metric], scores[metric]) > 0,
  );
  const verdict = `By test ${metricName(metric)} (${direction(metric)}), the federation beat training alone for ${gained.length} of ${counted(sites.length, "site")}.`;
  return card("Did federating pay?", [
    metric in federation && h("p.lead", null, verdict),
    table("baselines", rows, [["Trained by", ({ who }) => who], ...columns], { key: ({ who }) => who, perPage: 12 }),
  ]);
}

/** @param {Record<string, number>} test @param {string} [kind] */
function classesCard(test, kind) {
  const classes = new Set(Object.keys(test).flatMap((name) => name.match(/^(?:precision|recall)_(.*)/s)?.[1] ?? []));
  if (!classes.size) return null;
  /** @type {Column<string>[]} */
  const columns = [
    ["Class", (name) => name],
    ["Precision", (name) => score(test[`precision_${name}`]), "number"],
    ["Recall", (name) => score(test[`recall_${name}`]), "number"],
  ];
  const about =
    "Precision is the share of its predictions that were right, and recall the share of its test rows that were " +
    "found. Higher is better.";
  const rows = table("classes", [...classes], columns, { key: (name) => name, perPage: 10 });
  return card("Each class", [rows, note(about)], { kind });
}

/** @param {Api.RunFacts} run @param {string} metric */
export function testCards({ baselines, errors, test }, metric) {
  const classes = errors && "classes" in errors ? errors.classes : null;
  const kind = classes && classes.length <= CLASSES_IN_HALF ? "half" : undefined;
  return [baselinesCard(baselines, metric), errorsCard(errors, kind), classesCard(test, kind)];
}
