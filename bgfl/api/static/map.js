// The nodes where they say that they stand, each joined to its leader.

const MAP = { width: 380, height: 260, margin: 44 };
const MOST_LABELS = 16;
const PARTING_PASSES = 12;

/** Nodes that give no position all claim the origin, and are then drawn in a ring for each group. */
function placesOf(nodes, groups) {
  if (new Set(nodes.map((node) => `${node.position}`)).size > 1) return nodes.map((node) => node.position);
  const columns = Math.ceil(Math.sqrt(groups.length));
  return nodes.map(({ group, address }) => {
    const { members } = groups[group - 1];
    const angle = (2 * Math.PI * members.indexOf(address)) / members.length;
    return [4 * ((group - 1) % columns) + Math.cos(angle), -4 * Math.floor((group - 1) / columns) + Math.sin(angle)];
  });
}

function fitted(places) {
  const extent = (at) => [Math.min(...places.map((place) => place[at])), Math.max(...places.map((place) => place[at]))];
  const [[west, east], [south, north]] = [extent(0), extent(1)];
  const room = (length, span) => (length - 2 * MAP.margin) / (span || 1e-9);
  const scale = Math.min(room(MAP.width, east - west), room(MAP.height, north - south));
  return places.map(([x, y]) => [
    MAP.width / 2 + (x - (west + east) / 2) * scale,
    MAP.height / 2 - (y - (south + north) / 2) * scale,
  ]);
}

/** Neighbours are pushed apart until each can be seen. */
function parted(points, gap) {
  for (let pass = 0; pass < PARTING_PASSES; pass++) {
    points.forEach((one, at) => {
      for (let before = 0; before < at; before++) {
        const other = points[before];
        const [dx, dy] = [one[0] - other[0] || Math.cos(at) / 100, one[1] - other[1] || Math.sin(at) / 100];
        const push = (gap / Math.sqrt(dx * dx + dy * dy) - 1) / 2;
        if (push <= 0) continue;
        [one[0], one[1], other[0], other[1]] = [
          one[0] + dx * push,
          one[1] + dy * push,
          other[0] - dx * push,
          other[1] - dy * push,
        ];
      }
    });
  }
  return points;
}

function nodeMap(credits, groups) {
  const nodes = credits.filter((node) => groups[node.group - 1]);
  if (!nodes.length) return empty("No node has been seated.");
  const radius = Math.min(6, 36 / Math.sqrt(nodes.length));
  const spots = parted(fitted(placesOf(nodes, groups)), 3.6 * radius).map(([x, y], at) => ({ ...nodes[at], x, y }));
  const leaders = new Map(spots.filter((spot) => spot.leads).map((spot) => [spot.group, spot]));
  const paint = (spot) => `var(${groupToken(spot.group)})`;

  function spoke(spot) {
    const leader = leaders.get(spot.group);
    return (
      leader &&
      svg("line", { x1: spot.x, y1: spot.y, x2: leader.x, y2: leader.y, opacity: 0.4, style: { stroke: paint(spot) } })
    );
  }
  function marker(spot) {
    const [reach, isDistrusted] = [radius * 1.6, spot.credit < 0.2];
    const style = {
      fill: isDistrusted ? "var(--card)" : paint(spot),
      stroke: spot.leads ? "var(--ink)" : paint(spot),
      strokeWidth: 1.5,
    };
    const shape = spot.leads
      ? svg("path", {
          d: `M${spot.x} ${spot.y - reach}l${reach} ${reach}l${-reach} ${reach}l${-reach} ${-reach}z`,
          style,
        })
      : svg("circle", { cx: spot.x, cy: spot.y, r: radius, style });
    const words = `${spot.name}: ${spot.leads ? "leads" : "in"} group ${spot.group}, credit ${spot.credit.toFixed(3)}`;
    return svg("a", { href: `#/nodes/${spot.address}`, tabindex: -1 }, svg("title", null, words), shape);
  }
  function label({ group }) {
    const members = spots.filter((spot) => spot.group === group);
    const x = members.reduce((sum, spot) => sum + spot.x, 0) / members.length;
    return (
      members.length > 0 &&
      svg("text", { x, y: Math.min(...members.map((spot) => spot.y)) - 8 - radius }, `Group ${group}`)
    );
  }

  const picture = svg(
    "svg",
    {
      class: "map",
      viewBox: `0 0 ${MAP.width} ${MAP.height}`,
      role: "img",
      "aria-label": "Nodes by position and group",
    },
    spots.map(spoke),
    spots.toSorted((a, b) => a.leads - b.leads).map(marker),
    groups.length <= MOST_LABELS && groups.map(label),
  );
  return [picture, h("p.caption", null, "◆ leader\u2003● member\u2003○ credit under 0.2")];
}
