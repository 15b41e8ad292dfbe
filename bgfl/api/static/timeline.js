// Each group's turns on one time axis.

import { axis, chart, colour, timeAxis, uPlot } from "#chart";
import { card, choice, empty, h, note, TONES } from "#elements";
import { outcomeWord, secondsBetween } from "#format";
import { isPrinting } from "#screen";

/** @import * as Api from "answers" */
/** @import Plot from "uplot" */

/** @typedef {ReturnType<typeof taskClock>} Clock */
/** @typedef {{ turn: Api.TurnView, from: number, sent: number, to: number, hasNewLeader: boolean }} Span */

const LATEST_TURNS = 16;
const TURN_WIDTH = 60;
const WIDEST_MARK = 5;
const LEGEND = [
  ["■", "--work", "training"],
  ["■", "--wait", "submitted, waiting for votes"],
  ["●", "--good", "made a version"],
  ["✕", "--bad", "refused, expired or undone"],
  ["■", "--idle", "leader replaced"],
  ["▼", "--ink", "new leader"],
];

/**
 * Seconds since the task started. The chain counts whole ones, so the blocks within one are spread evenly over it.
 * @param {Api.TaskStatus} task @param {Api.TurnView[]} turns
 */
export function taskClock(task, turns) {
  const moments = turns.flatMap((turn) => [turn.opened, turn.submitted ?? [], turn.closed ?? []].flat());
  /** @type {Map<string, [number, number]>} */
  const blocks = new Map();
  for (const { time, block } of moments) {
    const [first, last] = blocks.get(time) ?? [block, block];
    blocks.set(time, [Math.min(first, block), Math.max(last, block)]);
  }
  /** @param {string} [time] */
  const since = (time) => secondsBetween(task.started ?? task.published, time);
  /** @param {Api.Moment} moment */
  function at({ time, block }) {
    const [first, last] = blocks.get(time) ?? [block, block];
    return since(time) + (block - first) / (last - first + 1);
  }
  const madeAt = new Map(turns.map((turn) => [turn.version, turn.closed && at(turn.closed)]));
  const latest = turns.reduce((most, turn) => Math.max(most, at(turn.closed ?? turn.submitted ?? turn.opened)), 0);
  return {
    at,
    now: task.ended ? latest : Math.max(latest, since()),
    /** @param {Api.VersionView} version */
    ofVersion: (version) => madeAt.get(version.version) ?? Math.max(latest, since(version.time)),
  };
}

/** The turns of each group. @param {Api.TurnView[]} turns @param {Clock} clock */
function lanesOf(turns, clock) {
  /** @type {Span[][]} */
  const lanes = Array.from({ length: turns.reduce((most, turn) => Math.max(most, turn.group), 0) }, () => []);
  for (const turn of turns) {
    const lane = lanes[turn.group - 1];
    const to = turn.closed ? clock.at(turn.closed) : clock.now;
    const hasNewLeader = Boolean(
      lane.length && turn.leader && turn.leader.address !== lane.at(-1)?.turn.leader?.address,
    );
    lane.push({
      turn,
      from: clock.at(turn.opened),
      sent: turn.submitted ? clock.at(turn.submitted) : to,
      to,
      hasNewLeader,
    });
  }
  return lanes;
}

/** @param {Plot} plot @param {Span[][]} lanes */
function paintLanes(plot, lanes) {
  const { ctx, bbox } = plot;
  const { min = 0, max = 0 } = plot.scales.x;
  const [unit, pitch] = [uPlot.pxRatio, bbox.height / lanes.length];
  /** @param {number} seconds */
  const x = (seconds) => plot.valToPos(seconds, "x", true);
  const thickness = Math.min(14 * unit, pitch * 0.55);
  const size = Math.min(WIDEST_MARK * unit, thickness * 0.6);

  /** @param {string} token @param {number} from @param {number} to @param {number} y */
  function block(token, from, to, y) {
    ctx.fillStyle = colour(token);
    ctx.fillRect(x(from), y - thickness / 2, x(to) - x(from), thickness);
  }
  /** @param {string} token @param {"fill" | "stroke"} how @param {string} path */
  function mark(token, how, path) {
    ctx[`${how}Style`] = colour(token);
    ctx[how](new Path2D(path));
  }

  ctx.save();
  ctx.clip(new Path2D(`M${bbox.left} 0h${bbox.width + 2 * size}v${bbox.top + bbox.height}H${bbox.left}z`));
  ctx.lineWidth = 2 * unit;
  lanes.forEach((whole, row) => {
    const lane = whole.filter((span) => span.to >= min && span.from <= max);
    const y = bbox.top + (row + 0.55) * pitch;
    const dot = Math.min(size * 0.8, bbox.width / lane.length / 5);
    for (const { turn, from, sent, to } of lane) {
      block(turn.outcome === "replaced" || !turn.leader ? "--idle" : "--work", from, sent, y);
      block("--wait", sent, to, y);
    }
    for (const { turn, from, to, hasNewLeader } of lane) {
      const end = x(to);
      if (hasNewLeader)
        mark("--ink", "fill", `M${x(from)} ${y - thickness / 2}l${-size * 0.8} ${-size * 1.2}h${size * 1.6}z`);
      if (turn.version) mark("--good", "fill", `M${end - dot} ${y}a${dot} ${dot} 0 1 0 0 -.01z`);
      if (TONES.bad.includes(turn.outcome)) {
        mark(
          "--bad",
          "stroke",
          `M${end - size} ${y - size}l${2 * size} ${2 * size}m0 ${-2 * size}l${-2 * size} ${2 * size}`,
        );
      }
    }
  });
  ctx.restore();
}

/** What the lanes alone do not explain. @param {Api.TaskStatus} task @param {Api.TurnView[]} turns */
function upheavals(task, turns) {
  const merged = task.groups.filter((group) => group.merged_into);
  const replaced = turns.filter((turn) => turn.outcome === "replaced" && turn.leader);
  const latest = replaced.at(-1);
  const earlier = replaced.length > 1 ? `, the latest of ${replaced.length} leaders to be so` : "";
  return [
    latest && note(`${latest.leader?.name} was replaced as leader of group ${latest.group}${earlier}.`),
    merged.map((group) =>
      note(`Group ${group.group} had nobody left to lead it, and was merged into group ${group.merged_into}.`),
    ),
  ];
}

/** @param {Api.TaskStatus} task @param {Api.TurnView[]} turns @param {Clock} clock */
export function timelineCard(task, turns, clock) {
  if (!turns.length) return !task.ended && card("Timeline", empty("No group has begun a turn."));
  const lanes = lanesOf(turns, clock);
  const range = choice("timeline", ["Latest", "All"]);
  const first = turns.at(-Math.min(LATEST_TURNS, Math.ceil(innerWidth / TURN_WIDTH)) * lanes.length);
  const from = first && range.chosen === "Latest" && !isPrinting ? clock.at(first.opened) : 0;
  const groups = axis({
    size: 68,
    grid: { show: false },
    splits: () => lanes.map((_, row) => row + 0.55),
    values: () => lanes.map((_, row) => `Group ${row + 1}`),
  });
  const figure = chart({
    name: `timeline ${range.chosen}`,
    label: "Each group's turns over time. The table of submissions has the same in words.",
    hint: "No group waits for another's training.",
    shape: `${lanes.length}`,
    options: {
      height: 36 + lanes.length * (lanes.length > 8 ? 18 : 34),
      series: [{}, { paths: () => null, points: { show: false } }],
      scales: { x: { time: false }, y: { dir: -1, range: [0, lanes.length] } },
      axes: [timeAxis(), groups],
      cursor: { points: { show: false } },
    },
    data: [
      [from, Math.max(clock.now, from + 1)],
      [0, 0],
    ],
    paint: (plot) => paintLanes(plot, lanes),
    read(plot, left, top) {
      const seconds = plot.posToVal(left, "x");
      const turn = lanes[Math.floor(plot.posToVal(top, "y"))]?.find(
        (span) => span.from <= seconds && seconds <= span.to,
      )?.turn;
      if (!turn) return null;
      const result = turn.version ? `accepted as version ${turn.version}` : outcomeWord(turn);
      const text = `Group ${turn.group}, turn ${turn.turn}, led by ${turn.leader?.name ?? "nobody"}: ${result}`;
      return { text, path: turn.submission ? `/tasks/${task.task}/submissions/${turn.submission}` : null };
    },
  });
  const keys = LEGEND.map(([sign, token, words]) =>
    h("span", null, h("b", { style: { color: `var(${token})` } }, sign), words),
  );
  return card("Timeline", [h("div.legend", null, keys), figure, upheavals(task, turns)], { tools: range.buttons });
}
