// The nodes where they say that they stand, each joined to its leader.

import { card, empty, groupToken, h, link } from "#elements";

/** @import * as Api from "answers" */

/** @typedef {[number, number]} Point */
/** @typedef {Api.Credit & { x: number, y: number }} Spot */

const MAP = { width: 380, height: 260, margin: 44 };
const MOST_LABELS = 16;
const PARTING_PASSES = 12;
const LOW_CREDIT = 0.2;

/**
 * Nodes that give no position all claim the origin, and are then drawn in a ring for each group.
 * @param {Api.Credit[]} nodes @param {Api.GroupView[]} groups @returns {Point[]}
 */
function placesOf(nodes, groups) {
  if (new Set(nodes.map((node) => `${node.position}`)).size > 1) return nodes.map((node) => node.position);
  const columns = Math.ceil(Math.sqrt(groups.length));
  return nodes.map(({ group, address }) => {
    const at = (group ?? 1) - 1;
    const { members } = groups[at];
    const angle = (2 * Math.PI * members.indexOf(address)) / members.length;
    return [4 * (at % columns) + Math.cos(angle), -4 * Math.floor(at / columns) + Math.sin(angle)];
  });
}

/** @param {Point[]} places @returns {Point[]} */
function fitted(places) {
  const [xs, ys] = [places.map(([x]) => x), places.map(([, y]) => y)];
  const [west, east, south, north] = [Math.min(...xs), Math.max(...xs), Math.min(...ys), Math.max(...ys)];
  /** @param {number} length @param {number} span */
  const room = (length, span) => (length - 2 * MAP.margin) / (span || 1e-9);
  const scale = Math.min(room(MAP.width, east - west), room(MAP.height, north - south));
  return places.map(([x, y]) => [
    MAP.width / 2 + (x - (west + east) / 2) * scale,
    MAP.height / 2 - (y - (south + north) / 2) * scale,
  ]);
}

/** Neighbours are pushed apart until each can be seen. @param {Point[]} points @param {number} gap */
function parted(points, gap) {
  for (let pass = 0; pass < PARTING_PASSES; pass++) {
    points.forEach((one, at) => {
      for (let before = 0; before < at; before++) {
        const other = points[before];
        const [dx, dy] = [one[0] - other[0] || Math.cos(at) / 100, one[1] - other[1] || Math.sin(at) / 100];
        const push = (gap / Math.sqrt(dx * dx + dy * dy) - 1) / 2;
        if (push <= 0) continue;
        one[0] += dx * push;
        one[1] += dy * push;
        other[0] -= dx * push;
        other[1] -= dy * push;
      }
    });
  }
  return points;
}

/** @param {Spot} spot */
const paint = (spot) => `var(${groupToken(spot.group)})`;

/** @param {Spot} spot @param {Spot | undefined} leader */
const spoke = (spot, leader) =>
  leader &&
  h("line", { x1: spot.x, y1: spot.y, x2: leader.x, y2: leader.y, opacity: 0.4, style: { stroke: paint(spot) } });

/** @param {Spot} spot @param {number} radius */
function marker(spot, radius) {
  const reach = radius * 1.6;
  const style = {
    fill: spot.credit < LOW_CREDIT ? "var(--card)" : paint(spot),
    stroke: spot.leads ? "var(--ink)" : paint(spot),
    strokeWidth: 1.5,
  };
  const shape = spot.leads
    ? h("path", { d: `M${spot.x} ${spot.y - reach}l${reach} ${reach}l${-reach} ${reach}l${-reach} ${-reach}z`, style })
    : h("circle", { cx: spot.x, cy: spot.y, r: radius, style });
  const words = `${spot.name}: ${spot.leads ? "leads" : "in"} group ${spot.group}, credit ${spot.credit.toFixed(3)}`;
  return link(`/nodes/${spot.address}`, [h("title", null, words), shape], { key: spot.address, tabindex: -1 });
}

/** @param {Spot[]} members @param {number} radius */
function label(members, radius) {
  const x = members.reduce((sum, spot) => sum + spot.x, 0) / members.length;
  return h("text", { x, y: Math.min(...members.map((spot) => spot.y)) - 8 - radius }, `Group ${members[0].group}`);
}

/** @param {Api.TaskStatus} task @param {Api.Credit[]} seats */
export function mapCard({ groups, ended }, seats) {
  const nodes = seats.filter((node) => node.group && groups[node.group - 1]);
  if (!nodes.length) return !ended && card("Map", empty("No node has been seated."), { kind: "narrow" });
  const radius = Math.min(6, 36 / Math.sqrt(nodes.length));
  const spots = parted(fitted(placesOf(nodes, groups)), 3.6 * radius).map(([x, y], at) => ({ ...nodes[at], x, y }));
  const leaders = new Map(spots.filter((spot) => spot.leads).map((spot) => [spot.group, spot]));
  const byGroup = [...Map.groupBy(spots, (spot) => spot.group).values()];
  const picture = h(
    "svg.map",
    { viewBox: `0 0 ${MAP.width} ${MAP.height}`, role: "img", "aria-label": "Nodes by position and group" },
    spots.map((spot) => spoke(spot, leaders.get(spot.group))),
    spots.toSorted((a, b) => Number(a.leads) - Number(b.leads)).map((spot) => marker(spot, radius)),
    byGroup.length <= MOST_LABELS && byGroup.map((members) => label(members, radius)),
  );
  const legend = h("p.caption", null, `◆ leader\u2003● member\u2003○ credit under ${LOW_CREDIT}`);
  return card("Map", [picture, legend], { kind: "narrow" });
}
