// One task.

const VERDICTS = ["helpful", "neutral", "harmful", "absent"];
const NAMES_SHOWN = 6;

function tile(name, figure, ...below) {
  return h("div.tile", null, h("dt", null, name), h("dd.figure", null, figure), h("dd.faint.small", null, below));
}

function trafficTile(costs) {
  if (costs?.wire_bytes) {
    return tile(
      "Traffic",
      bytes(costs.wire_bytes.wide_area),
      `counted between sites; uplink ${bytes(costs.wire_bytes.uplink)}`,
    );
  }
  if (costs?.update_bytes == null)
    return tile("Update traffic", "–", costs && "IPFS has not supplied the model's size");
  const sum = `${whole(costs.updates)} in the ledger × ${bytes(costs.model_bytes)}, uncompressed`;
  return tile("Update traffic", bytes(costs.update_bytes), sum);
}

function taskTiles(task, costs) {
  const metric = metricName(task.metric);
  const best =
    task.best_version && link(`/tasks/${task.task}/versions/${task.best_version}`, `version ${task.best_version}`);
  const seconds = task.started && Math.round((new Date(task.ended ?? Date.now()) - new Date(task.started)) / 1000);
  const groups = task.groups.filter((group) => !group.merged_into).length;
  return [
    tile(`Best ${metric}`, score(task.best_score), best && [best, ", on validation"]),
    RUN?.test[task.metric] != null && tile(`Test ${metric}`, score(RUN.test[task.metric]), "of the best version"),
    tile("Round", `${whole(task.round)} of ${whole(task.rounds)}`, bar(task.round / task.rounds)),
    tile("Versions", whole(task.versions), task.started && `in ${duration(Math.max(0, seconds))}`),
    tile("Nodes", whole(task.nodes), task.started ? `in ${counted(groups, "group")}` : "joined"),
    tile("Gas", costs ? compact(costs.gas) : "–", costs?.gas_per_update && `${whole(costs.gas_per_update)} an update`),
    trafficTile(costs),
    task.privacy && tile("Privacy", `ε ${task.privacy.epsilon}`, `at δ ${task.privacy.delta}, at most, for each site`),
  ];
}

function waitItem({ what, group, submission, who, until }) {
  const subject = {
    join: "Answers to the call to join",
    grouping: "Groups to be formed",
    submission: [swatch(group), `Group ${group}'s submission`],
    vote: [swatch(group), `Votes on submission ${submission}`],
    election: [swatch(group), `A leader for group ${group}`],
  }[what];
  const more = who.length > NAMES_SHOWN ? ` and ${who.length - NAMES_SHOWN} more` : "";
  const names =
    who
      .slice(0, NAMES_SHOWN)
      .map((each) => each.name)
      .join(", ") + more;
  const left = Math.round((new Date(until) - Date.now()) / 1000);
  const deadline = left > 0 ? `${duration(left)} left` : "overdue";
  return h("li", null, subject, h("p.faint.small", null, h("bdi", null, names), ` · ${deadline}`));
}

function queuedItem({ group }) {
  return h(
    "li",
    null,
    swatch(group),
    `Group ${group} has submitted`,
    h("p.faint.small", null, "It is in the queue for a vote"),
  );
}

function participants() {
  const attack = (node) => RUN?.attackers[node.address];
  return table(
    [
      ["Node", nodeLink],
      ["Group", (node) => groupTag(node.group)],
      ["Credit", (node) => [node.credit.toFixed(3), bar(node.credit)]],
      ["Role", (node) => [node.leads && badge("leader"), attack(node) && badge(`attacker: ${attack(node)}`, "bad")]],
      ["Rows", (node) => whole(node.rows), "number"],
      ...VERDICTS.map((word) => [sentence(word), (node) => whole(node.verdicts[word] ?? 0), "number"]),
    ],
    "No node has been seated.",
    20,
  );
}

function submissionsTable(number, versionOf) {
  const ofVersion = (cell) => (turn) => (versionOf(turn) ? cell(versionOf(turn)) : "–");
  return table(
    [
      ["Submission", (turn) => link(`/tasks/${number}/submissions/${turn.submission}`, turn.submission)],
      ["Group", (turn) => groupTag(turn.group)],
      ["Leader", (turn) => nodeLink(turn.leader)],
      ["Outcome", (turn) => badge(turn.outcome)],
      ["Version", ofVersion(({ version }) => link(`/tasks/${number}/versions/${version}`, version)), "number"],
      ["Score", ofVersion((version) => score(version.score)), "number"],
      ["α", ofVersion((version) => version.alpha.toFixed(3)), "number"],
      ["Staleness", ofVersion((version) => version.staleness), "number"],
      ["Submitted", (turn) => when(turn.submitted.time), "number"],
    ],
    "No group has submitted anything.",
    10,
  );
}

function taskPage(number) {
  const path = `/tasks/${number}`;
  let task, costs, costing;
  let [versions, turns] = [[], []];
  const [head, tiles, map, waits] = [h("div"), h("dl.tiles"), h("div"), h("ul.waits")];
  const [scores, timeline, credit] = [scoreCard(number), timelineCard(number), creditsCard()];
  const [nodes, submissions] = [
    participants(),
    submissionsTable(number, (turn) => turn.version && versions[turn.version]),
  ];
  const leftOut = table([
    ["Node", nodeLink],
    ["Why", (node) => sentence(node.reason || "no reason given"), "prose"],
  ]);
  const waitsCard = card("Waiting for", waits, { width: "narrow" });
  const leftOutCard = card("Not taking part", leftOut.element);

  /** What moves with the clock alone. */
  function tick() {
    if (!task) return;
    const clock = taskClock(task, turns);
    fill(tiles, taskTiles(task, costs));
    fill(waits, task.waiting.map(waitItem), task.groups.filter((group) => group.state === "queued").map(queuedItem));
    scores.show(task, versions, clock);
    timeline.show(task, turns, clock);
  }

  /** Receipts and IPFS can be slow, so the rest of the page does not wait for them. */
  function refreshCosts() {
    costing = Promise.resolve(costing).then(async () => {
      if (costs?.asOf === task) return;
      const asOf = task;
      costs = await get(`${path}/costs`).then(
        (fresh) => ({ ...fresh, asOf }),
        () => costs,
      );
      fill(tiles, taskTiles(task, costs));
    });
  }

  async function refresh() {
    const status = await get(path);
    const firstOpen = turns.findIndex((turn) => !turn.closed);
    const [newVersions, newTurns, credits, history] = await Promise.all([
      list(`${path}/models`, versions),
      list(`${path}/turns`, firstOpen < 0 ? turns : turns.slice(0, firstOpen)),
      list(`${path}/credits`),
      get(`${path}/credits/series`),
    ]);
    [task, versions, turns] = [status, newVersions, status.started ? newTurns : []];
    const origin = `Task ${number} on dataset “${task.dataset}”, published by ${task.publisher.name} on ${when(task.published)}.`;
    const actions = [
      task.best_version && downloadButton(number, task.best_version, "Download model"),
      !task.ended && cancelButton(number),
    ];
    const ending = task.reason ? ` It ended because ${task.reason}.` : "";
    fill(head, title(task.name, badge(task.state), [task.description, origin + ending], actions));
    fill(map, nodeMap(credits, task.groups));
    credit.show(credits, history);
    nodes.show(credits.toSorted((a, b) => (a.group ?? Infinity) - (b.group ?? Infinity)));
    submissions.show(turns.filter((turn) => turn.submission).sort((a, b) => b.submission - a.submission));
    leftOut.show(task.left_out);
    waitsCard.hidden = Boolean(task.ended);
    leftOutCard.hidden = !task.left_out.length;
    tick();
    refreshCosts();
  }

  const element = h(
    "div.page",
    null,
    head,
    tiles,
    scores.element,
    card("Map", map, { width: "narrow" }),
    timeline.element,
    credit.element,
    waitsCard,
    card("Nodes", nodes.element),
    leftOutCard,
    card("Submissions", submissions.element),
  );
  return { element, refresh, tick: () => task?.ended || tick(), concerns: (event) => event.task === Number(number) };
}
