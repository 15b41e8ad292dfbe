// Line charts, drawn by uPlot.

const plots = new Set();
const palette = new Map();
const CHART_HEIGHT = 260;
const TIME_STEPS = [0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21600, 86400, 604800];
const WHOLE_STEPS = [1, 10, 100, 1e3, 1e4, 1e5, 1e6].flatMap((power) => [power, 2 * power, 5 * power]);

function colour(token) {
  if (!palette.has(token)) palette.set(token, getComputedStyle(document.documentElement).getPropertyValue(token));
  return palette.get(token);
}

function repaintCharts() {
  palette.clear();
  for (const plot of plots) plot.redraw(false, true);
}

function destroyCharts() {
  for (const plot of plots) plot.destroy();
  plots.clear();
}

function stopwatch(seconds) {
  const [minutes, rest] = [Math.floor(seconds / 60), Number((seconds % 60).toFixed(1))];
  return `${Math.floor(minutes / 60)}:${`${minutes % 60}`.padStart(2, "0")}:${rest < 10 ? "0" : ""}${rest}`;
}

const axis = (options) => ({
  stroke: () => colour("--faint"),
  font: "12px system-ui, sans-serif",
  grid: { stroke: () => colour("--line"), width: 1 },
  ticks: { show: false },
  ...options,
});
const timeAxis = () =>
  axis({
    size: 24,
    space: 90,
    incrs: TIME_STEPS,
    values: (_, ticks) => ticks.map(ticks.at(-1) < 60 ? duration : stopwatch),
  });
const countAxis = () => axis({ size: 24, incrs: WHOLE_STEPS });
const valueLabel = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 5 }).format;
const valueAxis = () => axis({ size: 52, values: (_, ticks) => ticks.map(valueLabel) });

/**
 * A plot with a caption. `describe(plot)` gives {text, path} for what is under the pointer; a click opens the path.
 * It is built again only when `shape` changes, and a live update leaves the reader's zoom alone.
 */
function chart(label, describe) {
  const frame = h("div.chart", { role: "img", "aria-label": label });
  const caption = h("p.caption");
  let plot, builtFor, hint, target, pressedAt, isZoomed;

  function point() {
    target = plot?.cursor.left >= 0 ? describe(plot) : null;
    fill(caption, target?.text ?? hint);
    frame.style.cursor = target?.path ? "pointer" : "";
  }

  function discard() {
    plot?.destroy();
    plots.delete(plot);
    plot = builtFor = isZoomed = undefined;
  }

  frame.onmousedown = (event) => (pressedAt = event.clientX);
  frame.onmouseup = (event) => target?.path && Math.abs(event.clientX - pressedAt) < 3 && (location.hash = target.path);
  frame.addEventListener("dblclick", () => (isZoomed = false));
  new ResizeObserver(
    () => frame.clientWidth && plot?.setSize({ width: frame.clientWidth, height: plot.height }),
  ).observe(frame);

  return {
    element: h("div", null, frame, caption),
    showNothing(text) {
      discard();
      fill(frame, empty(text));
      fill(caption);
    },
    show(shape, options, data, idleCaption) {
      hint = idleCaption;
      if (shape === builtFor) {
        plot.setData(data, !isZoomed);
        if (isZoomed) plot.redraw();
      } else {
        discard();
        frame.replaceChildren();
        const hooks = { ...options.hooks, setCursor: [point], setSelect: [() => (isZoomed = true)] };
        const cursor = { y: false, drag: { x: true, dist: 3 }, ...options.cursor };
        const usual = {
          width: frame.clientWidth,
          height: CHART_HEIGHT,
          legend: { show: false },
          padding: [10, 24, 0, 0],
        };
        plot = new uPlot({ ...usual, ...options, cursor, hooks }, data, frame);
        plots.add(plot);
        builtFor = shape;
      }
      point();
    },
  };
}

function scoreCard(number) {
  let task, scored, clock;
  const by = choice(["By version", "By time"], draw);
  const figure = chart("Validation score of each version", (plot) => {
    const each = scored[plot.cursor.idx];
    const text = each && `Version ${each.version}: ${score(each.score)}, from group ${each.group}`;
    return each && { text, path: `/tasks/${number}/versions/${each.version}` };
  });

  function draw() {
    if (!scored.length) return figure.showNothing(task.ended ? "It made no version." : "No version has been made yet.");
    const byTime = by.chosen === "By time";
    const dot = (token, size) => ({ show: true, size, fill: () => colour(token), stroke: () => colour(token) });
    const series = [
      {},
      {
        stroke: () => colour("--accent"),
        width: 2,
        points: { ...dot("--accent", 4), show: () => scored.length <= 40 },
      },
      { stroke: () => colour("--good"), points: dot("--good", 10) },
    ];
    const data = [
      scored.map((each) => (byTime ? clock.ofVersion(each) : each.version)),
      scored.map((each) => each.score),
      scored.map((each) => (each.version === task.best_version ? each.score : null)),
    ];
    const scales = { x: { time: false, range: (_, from, to) => (from < to ? [from, to] : [0, 2 * to || 1]) } };
    const options = { series, scales, axes: [byTime ? timeAxis() : countAxis(), valueAxis()] };
    const hint = `${sentence(metricName(task.metric))} on the validation rows. The large dot is the best version.`;
    figure.show(by.chosen, options, data, hint);
  }

  return {
    element: card("Score", figure.element, { width: "wide", tools: by.element }),
    show(status, versions, taskClock) {
      [task, scored, clock] = [status, versions.slice(1), taskClock];
      draw();
    },
  };
}

const CREDIT_SCALES = { x: { time: false }, y: { range: [0, 1] } };

function creditsCard() {
  let nodes;
  const figure = chart("Each node's credit over time", (plot) => {
    const { idx, top } = plot.cursor;
    const creditOf = (at) => plot.data[at + 1][idx];
    const distance = (at) => Math.abs((creditOf(at) ?? Infinity) - plot.posToVal(top, "y"));
    const at = nodes.reduce((nearest, _, other) => (distance(other) < distance(nearest) ? other : nearest), 0);
    if (creditOf(at) == null) return null;
    const text = `${nodes[at].name}: ${creditOf(at).toFixed(3)} after submission ${plot.data[0][idx]}`;
    return { text, path: `/nodes/${nodes[at].address}` };
  });
  return {
    element: card("Credit over time", figure.element, { width: "wide" }),
    show(credits, history) {
      nodes = credits.filter((node) => node.address in history.credits);
      if (history.submissions.length < 2) return figure.showNothing("No submission has moved any credit yet.");
      const width = nodes.length > 40 ? 1 : 1.5;
      const lines = nodes.map((node) => ({
        stroke: () => colour(groupToken(node.group)),
        width,
        points: { show: false },
      }));
      const cursor = { points: { show: false } };
      const options = { series: [{}, ...lines], scales: CREDIT_SCALES, axes: [countAxis(), valueAxis()], cursor };
      const data = [history.submissions, ...nodes.map((node) => history.credits[node.address])];
      figure.show(
        nodes.map((node) => node.group).join(),
        options,
        data,
        "One line for each node, in its group's colour, by submission.",
      );
    },
  };
}
