// Charts, drawn by uPlot. Pointing reads one, and a press or a tap keeps the reading, with a link to what it names.

import { Component, createElement, createRef } from "preact";
import { button, h, link } from "#elements";
import { duration, stopwatch, tick } from "#format";
import { recall, remember } from "#place";
import { isDark, isPrinting } from "#screen";

/** @import Plot from "uplot" */

/** @typedef {{ text: string, path?: string | null }} Reading */
/**
 * @typedef {object} ChartProps
 * @property {string} name Under which its zoom is kept.
 * @property {string} label For those who cannot see it.
 * @property {string} hint The caption while nothing is being read.
 * @property {string} [shape] The plot is built again when this or the name changes.
 * @property {Omit<Plot.Options, "width" | "height"> & { height?: number }} options
 * @property {Plot.AlignedData} data
 * @property {(plot: Plot, left: number, top: number) => Reading | null | undefined} read
 * @property {(plot: Plot) => void} [paint] Draws over the series.
 */

/** @type {typeof Plot} */
export const uPlot = Reflect.get(globalThis, "uPlot");
const HEIGHT = 260;
const PRINTED_WIDTH = 680;
const LETTER_WIDTH = 7.5;
const TIME_STEPS = [0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21600, 86400, 604800];
const WHOLE_STEPS = [1, 10, 100, 1e3, 1e4, 1e5, 1e6].flatMap((power) => [power, 2 * power, 5 * power]);
/** @type {Map<string, string>} */
const palette = new Map();

/** @param {string} token A custom property of the style sheet. */
export function colour(token) {
  const key = `${token} ${isDark()}`;
  const value = palette.get(key) ?? getComputedStyle(document.documentElement).getPropertyValue(token);
  palette.set(key, value);
  return value;
}

/** @param {Plot.Axis} options @returns {Plot.Axis} */
export const axis = (options) => ({
  stroke: () => colour("--faint"),
  font: "12px system-ui, sans-serif",
  grid: { stroke: () => colour("--line"), width: 1 },
  ticks: { show: false },
  size: 24,
  ...options,
});
export const countAxis = () => axis({ incrs: WHOLE_STEPS });
export const timeAxis = () =>
  axis({
    space: 90,
    incrs: TIME_STEPS,
    values: (_, ticks) => ticks.map(Math.max(...ticks) < 60 ? duration : stopwatch),
  });
export const valueAxis = () =>
  axis({
    size: (_, labels) => 16 + LETTER_WIDTH * Math.max(3, ...(labels ?? []).map((label) => label.length)),
    values: (_, ticks) => ticks.map(tick),
  });

/** @type {typeof Component<ChartProps, { pointed?: Reading | null, kept?: Reading | null }>} */
const ChartComponent = Component;

class Chart extends ChartComponent {
  frame = createRef();
  /** @type {Plot | undefined} */
  plot;
  builtFor = "";
  resizes = new ResizeObserver(() => this.fit());

  /** @returns {{ min: number, max: number } | null} */
  get zoom() {
    return isPrinting ? null : recall(`${this.props.name} zoom`, null);
  }
  set zoom(range) {
    this.setState({ kept: null });
    remember(`${this.props.name} zoom`, range);
  }

  get size() {
    return {
      width: isPrinting ? PRINTED_WIDTH : this.frame.current.clientWidth,
      height: this.props.options.height ?? HEIGHT,
    };
  }

  componentDidMount() {
    this.draw();
    this.resizes.observe(this.frame.current);
  }

  /** @param {ChartProps} previous */
  componentDidUpdate(previous) {
    if (previous !== this.props) this.draw();
  }

  componentWillUnmount() {
    this.resizes.disconnect();
    this.plot?.destroy();
  }

  fit() {
    if (this.plot?.width !== this.size.width) this.plot?.setSize(this.size);
  }

  draw() {
    const { name, shape, data } = this.props;
    const wanted = [name, shape, isDark(), isPrinting].join();
    if (!this.plot || wanted !== this.builtFor) {
      this.plot?.destroy();
      [this.plot, this.builtFor] = [this.build(), wanted];
    } else this.plot.setData(data);
    if (this.zoom) this.plot.setScale("x", this.zoom);
    if (isPrinting) this.plot.batch(() => {}); // paints now, since printing may not wait for uPlot's microtask
  }

  build() {
    const { options, data } = this.props;
    /** @type {Plot.Hooks.Arrays} */
    const hooks = {
      draw: [(plot) => this.props.paint?.(plot)],
      setCursor: [(plot) => this.point(plot)],
      setSelect: [(plot) => this.zoomToSelection(plot)],
    };
    const cursor = { y: false, drag: { x: true, dist: 4, setScale: false }, ...options.cursor };
    const all = { legend: { show: false }, ...options, ...this.size, cursor, hooks };
    const plot = new uPlot({ padding: [10, 24, 0, 0], ...all }, data, this.frame.current);
    plot.over.addEventListener("pointerdown", ({ button, offsetX, offsetY }) => {
      if (button === 0) this.setState({ kept: this.props.read(plot, offsetX, offsetY), pointed: null });
    });
    plot.over.addEventListener("dblclick", () => {
      this.zoom = null;
    });
    return plot;
  }

  /** @param {Plot} plot */
  point(plot) {
    const { left = -1, top = -1 } = plot.cursor;
    const pointed = left >= 0 ? this.props.read(plot, left, top) : null;
    if (pointed?.text !== this.state.pointed?.text) this.setState({ pointed });
  }

  /** @param {Plot} plot */
  zoomToSelection(plot) {
    const { left, width } = plot.select;
    if (!width) return;
    plot.setSelect({ left: 0, top: 0, width: 0, height: 0 }, false);
    this.zoom = { min: plot.posToVal(left, "x"), max: plot.posToVal(left + width, "x") };
  }

  render() {
    const { kept, pointed } = this.state;
    const reading = isPrinting ? null : (pointed ?? kept);
    const opening = reading?.path && reading.text === kept?.text && [" · ", link(reading.path, "Open")];
    const zoomOut = () => {
      this.zoom = null;
    };
    return h(
      "div",
      null,
      h("div.chart", { ref: this.frame, role: "img", "aria-label": this.props.label }),
      h(
        "div.switch.below",
        null,
        h("p.caption", null, reading?.text ?? this.props.hint, opening),
        this.zoom && button("Zoom out", zoomOut),
      ),
    );
  }
}

/** @param {ChartProps} props */
export const chart = (props) => createElement(Chart, props);
