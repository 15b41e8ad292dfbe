// When and how the page is drawn: the theme, printing, and keeping still under a pressed pointer.

import { h, render } from "preact";

/** @import { ComponentChildren } from "preact" */

const THEME_KEY = "bgfl-theme";
const systemIsDark = matchMedia("(prefers-color-scheme: dark)");
/** @type {() => ComponentChildren} */
let view;
let chosenTheme = withStorage((storage) => storage.getItem(THEME_KEY));
let [isPressed, isOwed] = [false, false];
export let isPrinting = false;

/** A sandboxed frame has no storage, and throws when asked. @template T @param {(storage: Storage) => T} use */
function withStorage(use) {
  try {
    return use(localStorage);
  } catch {
    return null;
  }
}

export const isDark = () => !isPrinting && (chosenTheme ? chosenTheme === "dark" : systemIsDark.matches);

export function switchTheme() {
  const theme = isDark() ? "light" : "dark";
  chosenTheme = theme;
  withStorage((storage) => storage.setItem(THEME_KEY, theme));
  redraw();
}

/** It waits while a button is down, since a link that moves between press and release loses its click. */
export function redraw() {
  isOwed = isPressed;
  if (isOwed) return;
  document.documentElement.dataset.theme = isDark() ? "dark" : "light";
  render(h(view, null), document.getElementById("app") ?? document.body);
}

/** @param {() => ComponentChildren} whole */
export function show(whole) {
  view = whole;
  systemIsDark.addEventListener("change", redraw);
  addEventListener("pointerdown", (event) => {
    isPressed = event.button === 0;
  });
  for (const name of ["pointerup", "pointercancel", "contextmenu", "blur"]) addEventListener(name, release);
  addEventListener("pointermove", (event) => isPressed && !event.buttons && release()); // a scroll bar can swallow it
  for (const name of ["beforeprint", "afterprint"]) {
    addEventListener(name, () => {
      [isPrinting, isPressed] = [name === "beforeprint", false];
      redraw();
    });
  }
}

function release() {
  isPressed = false;
  setTimeout(() => isOwed && redraw()); // after the click, which follows the release
}
