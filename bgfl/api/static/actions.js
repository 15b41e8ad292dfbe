// Cancelling a task and downloading a model, which need the server's token.

import { button, code, h } from "#elements";
import { sentence } from "#format";
import { SNAPSHOT } from "#given";
import { redraw } from "#screen";
import { Refusal, request } from "#source";

/**
 * @typedef {object} Action
 * @property {string} question
 * @property {string} consequence
 * @property {string} verb
 * @property {string} path
 * @property {"GET" | "POST"} method A POST cannot be taken back once it is sent.
 * @property {(response: Response) => Promise<void>} [use]
 */

const POST_MILLISECONDS = 60_000;
/** @type {{ action: Action, opener: Element | null, sending?: AbortController, refusal?: string } | null} */
let asked = null;
let token = "";

/** @param {Action} action */
function ask(action) {
  asked = { action, opener: document.activeElement };
  redraw();
}

export function dismiss() {
  const opener = asked?.opener;
  asked?.sending?.abort();
  asked = null;
  redraw();
  if (opener instanceof HTMLElement) opener.focus();
}

/** @param {SubmitEvent} event */
async function send(event) {
  event.preventDefault();
  const attempt = asked;
  if (!attempt || attempt.sending) return;
  const { path, method, use } = attempt.action;
  [attempt.sending, attempt.refusal] = [new AbortController(), undefined];
  redraw();
  try {
    const signal = method === "POST" ? AbortSignal.timeout(POST_MILLISECONDS) : attempt.sending.signal;
    const response = await request(path, { method, signal, headers: { Authorization: `Bearer ${token.trim()}` } });
    await use?.(response);
    if (asked === attempt) dismiss();
  } catch (error) {
    const { status, message } = error instanceof Refusal ? error : new Refusal(0, "the answer was cut short");
    const doubt = method === "POST" && (!status || status >= 500) ? " The request may still take effect." : "";
    attempt.refusal = status === 401 ? "That is not the server's token." : `${sentence(message)}.${doubt}`;
  }
  attempt.sending = undefined;
  redraw();
}

/** @param {HTMLDialogElement | null} dialog */
function keepOpen(dialog) {
  if (dialog) queueMicrotask(() => dialog.isConnected && !dialog.open && dialog.showModal());
}

export function tokenDialog() {
  if (!asked) return null;
  const { action, sending, refusal } = asked;
  const isCommitted = Boolean(sending) && action.method === "POST";
  const field = h("input", {
    type: "password",
    autocomplete: "off",
    required: true,
    pattern: "\\s*[!-~]+\\s*",
    value: token,
    onInput: (/** @type {{ target: HTMLInputElement }} */ { target }) => {
      token = target.value;
    },
  });
  const where = h(
    "p.faint.small",
    null,
    ["It is in the file that ", code("bgfl up"), " or ", code("bgfl serve"), " named when it started: by default "],
    [code("token"), " in the testbed's folder, or ", code("serve.token"), " in ", code("BGFL_HOME"), "."],
  );
  const form = h(
    "form",
    { onSubmit: send, method: "dialog" },
    h("h2", { id: "question" }, action.question),
    h("p", null, action.consequence),
    h("label", null, "The server's token", field),
    where,
    h("p", { role: "status" }, isCommitted && "The request has been sent, and cannot be withdrawn."),
    h("p.refusal", { role: "alert" }, refusal),
    h(
      "div.actions",
      null,
      button("Go back", dismiss, { disabled: isCommitted }),
      h("button.primary", { "aria-disabled": Boolean(sending) }, action.verb),
    ),
  );
  /** A browser may close it in spite of `closedby`. @param {{ target: HTMLDialogElement }} event */
  const onClose = ({ target }) => (isCommitted ? keepOpen(target) : dismiss());
  const closedby = isCommitted ? "none" : "closerequest";
  return h("dialog", { ref: keepOpen, "aria-labelledby": "question", closedby, onClose }, form);
}

/** @param {number} task @param {number} version @param {string} label */
export function downloadButton(task, version, label) {
  /** @type {Action} */
  const action = {
    question: `Download version ${version} of task ${task}`,
    consequence: "A zip of the weights, the preprocessing, the model card and, for a built-in model, its ONNX file.",
    verb: "Download",
    path: `/tasks/${task}/models/${version}/download`,
    method: "GET",
    async use(response) {
      const href = URL.createObjectURL(await response.blob());
      Object.assign(document.createElement("a"), { href, download: `task-${task}-version-${version}.zip` }).click();
      URL.revokeObjectURL(href);
    },
  };
  return !SNAPSHOT && button(label, () => ask(action));
}

/** @param {number} task */
export function cancelButton(task) {
  /** @type {Action} */
  const action = {
    question: `Cancel task ${task}?`,
    consequence: "Training stops for good. Its versions so far can still be downloaded.",
    verb: "Cancel the task",
    path: `/tasks/${task}/cancel`,
    method: "POST",
  };
  return !SNAPSHOT && button("Cancel task", () => ask(action));
}
