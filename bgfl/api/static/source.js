// Where the figures come from: the REST API, or in a run's report, a snapshot of its answers.

const SNAPSHOT = JSON.parse(byId("snapshot").textContent);
const RUN = SNAPSHOT?.["/run"];
const PAGE_SIZE = 1000;

class Refusal extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

async function request(path, options) {
  const response = await fetch(`v1${path}`, options).catch(() => {
    throw new Refusal(0, "the server cannot be reached");
  });
  if (response.ok) return response;
  const { detail } = await response.json().catch(() => ({}));
  throw new Refusal(response.status, typeof detail === "string" ? detail : `the server answered ${response.status}`);
}

async function get(path) {
  if (!SNAPSHOT) return (await request(path)).json();
  if (path in SNAPSHOT) return SNAPSHOT[path];
  throw new Refusal(404, "that is not in this report");
}

/** A whole list. `settled` is its beginning, where that is known and can no longer change. */
async function list(path, settled = []) {
  if (SNAPSHOT) return (await get(path)).items;
  let items = settled;
  for (let offset = settled.length; offset !== null;) {
    const page = await get(`${path}?offset=${offset}&limit=${PAGE_SIZE}`);
    [items, offset] = [items.concat(page.items), page.next];
  }
  return items;
}

/** Asks for the token, and sends the request with it until that succeeds or the user goes back. */
function withToken({ question, consequence, verb }, path, method, use) {
  const dialog = document.querySelector("dialog");
  fill(byId("question"), question);
  fill(byId("consequence"), consequence);
  fill(byId("proceed"), verb);
  fill(byId("refusal"));
  byId("back").onclick = () => dialog.close();
  dialog.onsubmit = async (event) => {
    event.preventDefault();
    byId("proceed").disabled = true;
    try {
      await use(await request(path, { method, headers: { Authorization: `Bearer ${byId("token").value.trim()}` } }));
      dialog.close();
    } catch (error) {
      fill(byId("refusal"), error.status === 401 ? "That is not the server's token." : `${sentence(error.message)}.`);
    }
    byId("proceed").disabled = false;
  };
  dialog.showModal();
}

function downloadButton(task, version, label) {
  const words = {
    question: `Download version ${version} of task ${task}`,
    consequence: "A zip of the weights, the preprocessing and the model card, for bgfl predict.",
    verb: "Download",
  };
  async function save(response) {
    const href = URL.createObjectURL(await response.blob());
    h("a", { href, download: `task-${task}-version-${version}.zip` }).click();
    URL.revokeObjectURL(href);
  }
  const ask = () => withToken(words, `/tasks/${task}/models/${version}/download`, "GET", save);
  return !SNAPSHOT && button(label, ask, { "data-version": version });
}

function cancelButton(task) {
  const words = {
    question: `Cancel task ${task}?`,
    consequence: "Training stops for good. Its versions so far can still be downloaded.",
    verb: "Cancel the task",
  };
  return !SNAPSHOT && button("Cancel task", () => withToken(words, `/tasks/${task}/cancel`, "POST", () => {}));
}
