// Building blocks. The page's scripts are joined into one module. Text is only ever added as text, never as markup.

const GROUP_COLOURS = 7;
const TONES = {
  good: ["finished", "accepted", "helpful", "best", "live"],
  bad: ["failed", "refused", "harmful", "expired", "discarded", "revoked", "disconnected", "chain down"],
  busy: ["open", "running", "pending", "leader"],
};

const byId = (id) => document.getElementById(id);
const present = (children) => children.flat(Infinity).filter((child) => child || child === 0);

function build(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (name === "style") Object.assign(element.style, value);
    else if (name.startsWith("on")) element[name] = value;
    else if (value !== false && value != null) element.setAttribute(name, value);
  }
  element.append(...present(children));
  return element;
}

/** `tag` may carry classes, as in "div.card.wide". */
function h(tag, attributes, ...children) {
  const [name, ...classes] = tag.split(".");
  return build(document.createElement(name), { class: classes.join(" ") || null, ...attributes }, children);
}

const svg = (tag, attributes, ...children) =>
  build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** Replaces the children, unless they are the same. The keyboard keeps its place through a live update. */
function fill(element, ...children) {
  const fresh = build(element.cloneNode(false), null, children);
  if (fresh.isEqualNode(element)) return;
  const keyOf = (control) => control.getAttribute("href") ?? control.dataset.key;
  const focused = element.contains(document.activeElement) && keyOf(document.activeElement);
  element.replaceChildren(...fresh.childNodes);
  const controls = focused ? [...element.querySelectorAll("a, button:enabled")] : [];
  if (focused)
    (controls.find((control) => keyOf(control) === focused) ?? controls.at(-1))?.focus({ preventScroll: true });
}

const whole = (number) => number.toLocaleString("en");
const counted = (count, noun) => `${whole(count)} ${noun}${count === 1 ? "" : "s"}`;
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 }).format;
const score = (value) =>
  value == null ? "–" : Math.abs(value) < 1000 ? value.toPrecision(4) : whole(Math.round(value));
const percent = (share) => `${(100 * share).toFixed(1)}%`;
const when = (time) => new Date(time).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "medium" });
const metricName = (metric) => ({ rmse: "RMSE", mae: "MAE", r2: "R²", f1: "F1" })[metric] ?? metric.replace("_", " ");
const sentence = (text) => text[0].toUpperCase() + text.slice(1);

function bytes(count) {
  const power = Math.min(4, Math.floor(Math.log10(Math.max(1, count * 1.0005)) / 3));
  return `${Number((count / 1000 ** power).toPrecision(3))}\u00a0${["B", "kB", "MB", "GB", "TB"][power]}`;
}

function duration(seconds) {
  if (seconds < 60) return `${Number(seconds.toFixed(2))} s`;
  const [size, large, small] = seconds < 3600 ? [1, "min", "s"] : [60, "h", "min"];
  const units = Math.round(seconds / size);
  return `${Math.floor(units / 60)} ${large}${units % 60 ? ` ${units % 60} ${small}` : ""}`;
}

const groupToken = (group) => (group ? `--group-${(group - 1) % GROUP_COLOURS}` : "--idle");
const swatch = (group) => h("span.swatch", { style: { background: `var(${groupToken(group)})` } });
const groupTag = (group) => (group ? [swatch(group), group] : "left");
const link = (path, ...children) => h("a", { href: `#${path}` }, children);
const nodeLink = (node) => link(`/nodes/${node.address}`, node.name);
const code = (text) => h("code", null, text);
const empty = (...text) => h("p.empty", null, text);
const bar = (share) => h("span.bar", null, h("span", { style: { width: percent(Math.min(1, share)) } }));
const button = (label, onclick, attributes) =>
  h("button", { type: "button", "data-key": label, onclick, ...attributes }, label);

function badge(word, tone = Object.keys(TONES).find((each) => TONES[each].includes(word))) {
  return h(tone ? `span.badge.${tone}` : "span.badge", null, word);
}

function title(heading, mark, lines, actions) {
  document.title = `${heading} · BGFL`;
  const below = present(lines).map((line) => h("p.faint", null, line));
  return h(
    "div.title",
    null,
    h("div", null, h("h1", null, h("bdi", null, heading), mark), below),
    h("div.actions", null, actions),
  );
}

function card(heading, body, { width, tools } = {}) {
  const head = h("div.card-head", null, h("h2", null, heading), tools);
  return h(width ? `section.card.${width}` : "section.card", { "aria-label": heading }, head, body);
}

const facts = (entries) =>
  h(
    "dl.facts",
    null,
    Object.entries(entries).map(([name, value]) => value != null && [h("dt", null, name), h("dd", null, value)]),
  );

/** Buttons of which one is pressed; `chosen` is its label. */
function choice(labels, changed) {
  const state = { chosen: labels[0], element: h("div.switch") };
  const choose = (label) => () => {
    state.chosen = label;
    draw();
    changed();
  };
  const draw = () =>
    fill(
      state.element,
      labels.map((label) => button(label, choose(label), { "aria-pressed": `${label === state.chosen}` })),
    );
  draw();
  return state;
}

/** Each column is [heading, cell of a row, class]. Only one page of rows is ever in the document. */
function table(columns, whenEmpty, perPage = 15) {
  const scroller = h("div.scroll");
  const pager = h("div.switch.pager");
  let [rows, start] = [[], 0];
  const turnPage = (by) => () => {
    start += by * perPage;
    draw();
  };
  const cell = (tag, [, , kind], content) => h(kind ? `${tag}.${kind}` : tag, null, content);

  function draw() {
    const shown = rows.slice(start, start + perPage);
    const head = h(
      "tr",
      null,
      columns.map((column) => cell("th", column, column[0])),
    );
    const body = shown.map((row) =>
      h(
        "tr",
        null,
        columns.map((column) => cell("td", column, column[1](row))),
      ),
    );
    fill(scroller, rows.length ? h("table", null, h("thead", null, head), h("tbody", null, body)) : empty(whenEmpty));
    pager.hidden = rows.length <= perPage;
    fill(
      pager,
      h("span.faint.small", null, `${whole(start + 1)}–${whole(start + shown.length)} of ${whole(rows.length)}`),
      button("Previous", turnPage(-1), { disabled: start === 0 }),
      button("Next", turnPage(1), { disabled: start + perPage >= rows.length }),
    );
  }

  return {
    element: h("div", null, scroller, pager),
    show(all) {
      rows = all;
      draw();
    },
  };
}
