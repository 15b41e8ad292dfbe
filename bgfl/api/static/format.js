// Numbers, times and the chain's words as text.

import { BETTER } from "#given";

/** @type {Record<string, string>} */
const METRIC_NAMES = { rmse: "RMSE", mae: "MAE", r2: "R²", f1: "F1", mse: "MSE", auc: "AUC", roc_auc: "ROC AUC" };
const COMPACT = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const TICK = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 6 });
const TINY_TICK = new Intl.NumberFormat("en", { notation: "scientific", maximumSignificantDigits: 6 });
const TIME = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });

/** @param {number} number */
export const whole = (number) => number.toLocaleString("en");
/** @param {number} count @param {string} noun */
export const counted = (count, noun) => `${whole(count)} ${noun}${count === 1 ? "" : "s"}`;
export const compact = COMPACT.format;
/** @param {number} value */
export const tick = (value) =>
  value && Math.abs(value) < 0.001 ? TINY_TICK.format(value).toLowerCase() : TICK.format(value);
/** @param {number} share */
export const percent = (share) => `${(100 * share).toFixed(1)}%`;
/** @param {string} time */
export const when = (time) => TIME.format(new Date(time));
/** @param {string} from @param {string | null} [to] By default, now. */
export const secondsBetween = (from, to) => ((to ? Date.parse(to) : Date.now()) - Date.parse(from)) / 1000;
/** @param {string} text */
export const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1);
/** That of one class or target has the name of that after it. @param {string} metric */
const familyOf = (metric) => Object.keys(BETTER).find((name) => `${metric}_`.startsWith(`${name}_`)) ?? metric;
/** @param {string} metric */
export function metricName(metric) {
  const family = familyOf(metric);
  const name = METRIC_NAMES[family] ?? family.replaceAll("_", " ");
  return family === metric ? name : `${name} of ${metric.slice(family.length + 1)}`;
}
/** Without those of single classes. @param {Record<string, number>} scores */
export const mainMetrics = (scores) => Object.keys(scores).filter((name) => !/^(precision|recall)_/.test(name));
/** @param {string} metric */
export const direction = (metric) => BETTER[familyOf(metric)] && `${BETTER[familyOf(metric)]} is better`;
/** Above zero where `one` is the better score. @param {string} metric @param {number} one @param {number} other */
export const advantage = (metric, one, other) => (BETTER[metric] === "lower" ? other - one : one - other);

/** @param {number | null | undefined} value */
export function score(value) {
  if (value === null || value === undefined) return "–";
  if (value && Math.abs(value) < 0.001) return value.toExponential(3);
  return Math.abs(value) < 1000 ? value.toPrecision(4) : whole(Math.round(value));
}

/** @param {number} count */
export function bytes(count) {
  const power = Math.min(4, Math.floor(Math.log10(Math.max(1, count * 1.0005)) / 3));
  return `${Number((count / 1000 ** power).toPrecision(3))}\u00a0${["B", "kB", "MB", "GB", "TB"][power]}`;
}

/** @param {number} seconds */
export function duration(seconds) {
  if (seconds < 60) return `${Number(seconds.toFixed(2))} s`;
  const [size, large, small] = seconds < 3600 ? [1, "min", "s"] : [60, "h", "min"];
  const units = Math.round(seconds / size);
  return `${Math.floor(units / 60)} ${large}${units % 60 ? ` ${units % 60} ${small}` : ""}`;
}

/** @param {number} seconds */
export function stopwatch(seconds) {
  const [minutes, rest] = [Math.floor(seconds / 60), Number((seconds % 60).toFixed(1))];
  return `${Math.floor(minutes / 60)}:${`${minutes % 60}`.padStart(2, "0")}:${rest < 10 ? "0" : ""}${rest}`;
}

/** The first few of a list. @param {string[]} names @param {number} most */
export function some(names, most) {
  return names.slice(0, most).join(", ") + (names.length > most ? ` and ${whole(names.length - most)} more` : "");
}

/** From the best to the worst. @param {boolean} screened */
export const verdictWords = (screened) => [screened ? "helpful" : "not screened", "neutral", "harmful", "absent"];

/**
 * The vote accepts an honest account of a turn, even one in which no update got any weight.
 * @param {{ outcome: string, version: number | null }} made
 */
export const outcomeWord = ({ outcome, version }) => (outcome === "accepted" && !version ? "nothing kept" : outcome);
