// Where the reader is in each entry of the browser's history: how far down, on which rows, and at what zoom.

import { redraw } from "#screen";

/** @type {Map<number, { scrolled: number, choices: Map<string, unknown> }>} */
const places = new Map();
let here = placeOfEntry();
history.scrollRestoration = "manual"; // the browser would scroll before the page has its figures

function placeOfEntry() {
  if (!history.state) history.replaceState(Math.random(), "");
  const place = places.get(history.state) ?? { scrolled: 0, choices: new Map() };
  places.set(history.state, place);
  return place;
}

/** Call it when the history has moved, while the old page still stands. Gives how far down the new one was. */
export function arrive() {
  here.scrolled = scrollY;
  here = placeOfEntry();
  return here.scrolled;
}

/** @template T @param {string} name @param {T} otherwise */
export const recall = (name, otherwise) => /** @type {T} */ (here.choices.get(name) ?? otherwise);

/** @param {string} name @param {unknown} value Null forgets it. */
export function remember(name, value) {
  here.choices.set(name, value);
  redraw();
}

export function forgetChoices() {
  for (const place of places.values()) place.choices.clear();
}
