// Tables. On screen only one page of rows is in the document, and on a phone each row wraps, with its labels.

import { button, empty, h } from "#elements";
import { whole } from "#format";
import { recall, remember } from "#place";
import { isPrinting } from "#screen";

/** @import { ComponentChildren as Content } from "preact" */

/**
 * A heading, a row's cell, and a class.
 * @template Row
 * @typedef {[string, (row: Row) => Content, ("number" | "prose")?]} Column
 */

/**
 * @template Row
 * @param {string} name Under which the reader's place is kept.
 * @param {Row[]} rows
 * @param {Column<Row>[]} columns
 * @param {{ key: (row: Row) => string | number | null, none?: Content, perPage?: number, growsAtTop?: boolean }} options
 *   A table that grows at the top follows its newest rows until the reader turns a page or steps into it.
 */
export function table(name, rows, columns, { key, none, perPage = 15, growsAtTop = false }) {
  if (!rows.length) return empty(none);
  const kept = recall(name, growsAtTop ? rows.length : 0);
  const start = Math.max(0, Math.min(rows.length - 1, growsAtTop ? rows.length - kept : kept));
  const shown = isPrinting ? rows : rows.slice(start, start + perPage);
  /** @param {number} row */
  const keep = (row) => remember(name, growsAtTop ? rows.length - row : row);

  /** `disabled` would drop the keyboard's focus. @param {string} label @param {number} row @param {boolean} can */
  function turn(label, row, can) {
    return button(label, () => can && (row > 0 ? keep(row) : remember(name, null)), { "aria-disabled": !can });
  }
  const pager = h(
    "div.switch.pager",
    null,
    h("span.faint.small", null, `${whole(start + 1)}–${whole(start + shown.length)} of ${whole(rows.length)}`),
    start > perPage && turn("First", 0, true),
    turn("Previous", start - perPage, start > 0),
    turn("Next", start + perPage, start + perPage < rows.length),
  );
  const head = columns.map(([heading, , kind]) => h("th", { class: kind, scope: "col" }, heading));
  /** @param {Row} row */
  const cells = (row) =>
    columns.map(([heading, cell, kind]) => h("td", { class: kind, "data-label": heading }, cell(row)));
  const body = h(
    "tbody",
    { onFocusIn: () => growsAtTop && start === 0 && remember(name, Math.max(rows.length, perPage)) },
    shown.map((row) => h("tr", { key: key(row) }, cells(row))),
  );
  const grid = h("table.rows", null, h("thead", null, h("tr", null, head)), body);
  return h("div", null, h("div.scroll", null, grid), shown.length < rows.length && pager);
}
