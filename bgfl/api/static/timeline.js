// Each group's turns on one time axis.

const LATEST_TURNS = 16;
const WIDEST_MARK = 5;

/** Seconds since the task started. The chain counts whole ones, so the blocks within one are spread evenly over it. */
function taskClock(task, turns) {
  const blocks = new Map();
  for (const { time, block } of present(turns.map((turn) => [turn.opened, turn.submitted, turn.closed]))) {
    const [first, last] = blocks.get(time) ?? [block, block];
    blocks.set(time, [Math.min(first, block), Math.max(last, block)]);
  }
  const since = (time) => (new Date(time) - new Date(task.started)) / 1000;
  function at({ time, block }) {
    const [first, last] = blocks.get(time);
    return since(time) + (block - first) / (last - first + 1);
  }
  const madeAt = new Map(turns.filter((turn) => turn.version).map((turn) => [turn.version, at(turn.closed)]));
  const latest = turns.reduce((most, turn) => Math.max(most, at(turn.closed ?? turn.submitted ?? turn.opened)), 0);
  return {
    at,
    now: task.ended ? latest : Math.max(latest, since(Date.now())),
    ofVersion: (version) => madeAt.get(version.version) ?? Math.max(latest, since(version.time)),
  };
}

/** The turns of each group, with their times in seconds. */
function lanesOf(task, turns, clock) {
  const lanes = task.groups.map(() => []);
  for (const turn of turns) {
    const lane = lanes[turn.group - 1];
    const to = turn.closed ? clock.at(turn.closed) : clock.now;
    const newLeader = lane.length > 0 && turn.leader && turn.leader.address !== lane.at(-1).turn.leader?.address;
    lane.push({
      turn,
      from: clock.at(turn.opened),
      sent: turn.submitted ? clock.at(turn.submitted) : to,
      to,
      newLeader,
    });
  }
  return lanes;
}

function paintLanes(plot, lanes) {
  const { ctx, bbox } = plot;
  const [unit, pitch] = [uPlot.pxRatio, bbox.height / lanes.length];
  const x = (seconds) => plot.valToPos(seconds, "x", true);
  const thickness = Math.min(14 * unit, pitch * 0.55);
  const size = Math.min(WIDEST_MARK * unit, thickness * 0.6);
  const shown = lanes.map((lane) =>
    lane.filter((span) => span.to >= plot.scales.x.min && span.from <= plot.scales.x.max),
  );

  function block(token, from, to, y) {
    ctx.fillStyle = colour(token);
    ctx.fillRect(x(from), y - thickness / 2, x(to) - x(from), thickness);
  }
  function mark(token, path, isFilled) {
    ctx.fillStyle = ctx.strokeStyle = colour(token);
    ctx[isFilled ? "fill" : "stroke"](new Path2D(path));
  }

  ctx.save();
  ctx.clip(new Path2D(`M${bbox.left} 0h${bbox.width + 2 * size}v${bbox.top + bbox.height}H${bbox.left}z`));
  ctx.lineWidth = 2 * unit;
  shown.forEach((lane, row) => {
    const y = bbox.top + (row + 0.55) * pitch;
    const dot = Math.min(size * 0.8, bbox.width / lane.length / 5);
    for (const { turn, from, sent, to } of lane) {
      block(turn.outcome === "replaced" || !turn.leader ? "--idle" : "--work", from, sent, y);
      block("--wait", sent, to, y);
    }
    for (const { turn, from, to, newLeader } of lane) {
      const end = x(to);
      if (newLeader)
        mark("--ink", `M${x(from)} ${y - thickness / 2}l${-size * 0.8} ${-size * 1.2}h${size * 1.6}z`, true);
      if (turn.outcome === "accepted") mark("--good", `M${end - dot} ${y}a${dot} ${dot} 0 1 0 0 -.01z`, true);
      if (TONES.bad.includes(turn.outcome)) {
        mark("--bad", `M${end - size} ${y - size}l${2 * size} ${2 * size}m0 ${-2 * size}l${-2 * size} ${2 * size}`);
      }
    }
  });
  ctx.restore();
}

function timelineCard(number) {
  let lanes, clock;
  const range = choice(["Latest", "All"], draw);
  const figure = chart("Each group's turns over time. The table of submissions has the same in words.", (plot) => {
    const seconds = plot.posToVal(plot.cursor.left, "x");
    const span = lanes[Math.floor(plot.posToVal(plot.cursor.top, "y"))]?.find(
      (each) => each.from <= seconds && seconds <= each.to,
    );
    if (!span) return null;
    const { group, turn, leader, outcome, version, submission } = span.turn;
    const result = version ? `accepted as version ${version}` : outcome;
    const text = `Group ${group}, turn ${turn}, led by ${leader?.name ?? "nobody"}: ${result}`;
    return { text, path: submission && `/tasks/${number}/submissions/${submission}` };
  });
  const key = (sign, token, words) => h("span", null, h("b", { style: { color: `var(${token})` } }, sign), words);
  const legend = h(
    "div.legend",
    null,
    key("■", "--work", "training"),
    key("■", "--wait", "submitted, waiting for votes"),
    key("●", "--good", "accepted"),
    key("✕", "--bad", "refused or expired"),
    key("■", "--idle", "leader replaced"),
    key("▼", "--ink", "new leader"),
  );

  function draw() {
    if (!lanes.some((lane) => lane.length)) return figure.showNothing("No group has begun a turn.");
    const openings = lanes.flatMap((lane) => lane.map((span) => span.from)).sort((a, b) => a - b);
    const latest = Math.min(LATEST_TURNS, Math.ceil(figure.element.clientWidth / 50)) * lanes.length;
    const from = (range.chosen === "Latest" && openings.at(-latest)) || 0;
    const groups = axis({
      size: 68,
      grid: { show: false },
      splits: () => lanes.map((_, row) => row + 0.55),
      values: () => lanes.map((_, row) => `Group ${row + 1}`),
    });
    const options = {
      height: 36 + lanes.length * (lanes.length > 8 ? 18 : 34),
      series: [{}, { paths: () => null, points: { show: false } }],
      scales: { x: { time: false }, y: { dir: -1, range: [0, lanes.length] } },
      axes: [timeAxis(), groups],
      cursor: { points: { show: false } },
      hooks: { draw: [(plot) => paintLanes(plot, lanes)] },
    };
    const data = [
      [from, Math.max(clock.now, from + 1)],
      [0, 0],
    ];
    figure.show(
      `${range.chosen} ${lanes.length}`,
      options,
      data,
      "No group waits for another's training. Drag to zoom.",
    );
  }

  return {
    element: card("Timeline", [legend, figure.element], { tools: range.element }),
    show(task, turns, taskClock) {
      [lanes, clock] = [lanesOf(task, turns, taskClock), taskClock];
      draw();
    },
  };
}
