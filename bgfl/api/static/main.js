// Routing, the theme, and keeping the page in step with the event stream.

const ROUTES = [
  [/^\/tasks\/(\d+)\/versions\/(\d+)$/, versionPage],
  [/^\/tasks\/(\d+)\/submissions\/(\d+)$/, submissionPage],
  [/^\/tasks\/(\d+)$/, taskPage],
  [/^\/nodes\/(0x[0-9a-fA-F]{40})$/, nodePage],
  [/^\/nodes$/, nodesPage],
  [/^/, tasksPage],
];
const REST_MILLISECONDS = 500;
const RETRY_MILLISECONDS = 2000;
const main = document.querySelector("main");
const trouble = { stream: null, page: null };
let current;

const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

function showConnection() {
  const fault = trouble.stream ?? trouble.page;
  fill(byId("connection"), badge(SNAPSHOT ? "report" : (fault?.word ?? "live")));
  byId("banner").hidden = !fault;
  fill(byId("banner"), fault && `${sentence(fault.why)}. Trying again; what is shown may be out of date.`);
}

/** One refresh runs at a time, and all the news that comes meanwhile is answered by one more. */
async function refresh() {
  const visit = current;
  visit.isStale = true;
  if (visit.isBusy) return;
  visit.isBusy = true;
  while (visit.isStale && visit === current) {
    visit.isStale = false;
    const began = performance.now();
    const refusal = await visit.page
      .refresh()
      .catch((error) => (error instanceof Refusal ? error : reportError(error)));
    if (visit !== current) return;
    const isMissing = refusal?.status === 404 || refusal?.status === 422;
    trouble.page =
      refusal && !isMissing ? { word: refusal.status ? "chain down" : "disconnected", why: refusal.message } : null;
    if (isMissing) fill(visit.notice, `${sentence(refusal.message)}. `, link("/tasks", "See the tasks"));
    if (!refusal) {
      visit.notice.remove();
      visit.page.element.style.visibility = "";
    }
    showConnection();
    visit.isStale ||= Boolean(trouble.page);
    await pause(trouble.page ? RETRY_MILLISECONDS : Math.max(REST_MILLISECONDS, performance.now() - began));
  }
  visit.isBusy = false;
}

function route() {
  const path = location.hash.slice(1).replace(/^\/?$/, SNAPSHOT ? `/tasks/${RUN.task}` : "/tasks");
  const [pattern, makePage] = ROUTES.find(([each]) => each.test(path));
  destroyCharts();
  current = { page: makePage(...path.match(pattern).slice(1)), notice: empty("Loading…") };
  current.page.element.style.visibility = "hidden"; // not `hidden`: the charts need to know their width
  main.replaceChildren(current.notice, current.page.element);
  for (const tab of document.querySelectorAll("nav a"))
    tab.ariaCurrent = path.startsWith(tab.hash.slice(1)) ? "page" : null;
  refresh();
}

function listen() {
  const stream = new EventSource("v1/events");
  const report = (fault) => {
    trouble.stream = fault;
    showConnection();
  };
  stream.onmessage = ({ data }) => (current.page.concerns?.(JSON.parse(data)) ?? true) && refresh();
  stream.addEventListener("up", () => {
    report(null);
    refresh();
  });
  stream.addEventListener("down", ({ data }) => report({ word: "chain down", why: JSON.parse(data).detail }));
  stream.onerror = () => {
    stream.close(); // left to itself, it gives up for good after a proxy's error page
    report({ word: "disconnected", why: "the server cannot be reached" });
    setTimeout(listen, RETRY_MILLISECONDS);
  };
}

function applyTheme() {
  const isDark = (localStorage.getItem("bgfl-theme") ?? (systemIsDark.matches ? "dark" : "light")) === "dark";
  document.documentElement.dataset.theme = isDark ? "dark" : "light";
  fill(byId("theme"), isDark ? "Light" : "Dark");
  byId("theme").onclick = () => {
    localStorage.setItem("bgfl-theme", isDark ? "light" : "dark");
    applyTheme();
  };
  repaintCharts();
}

const systemIsDark = matchMedia("(prefers-color-scheme: dark)");
systemIsDark.onchange = applyTheme;
applyTheme();
addEventListener("hashchange", () => {
  route();
  main.focus({ preventScroll: true });
  scrollTo(0, 0);
});
route();
if (!SNAPSHOT) {
  listen();
  setInterval(() => trouble.stream || current.page.tick?.(), 1000);
}
