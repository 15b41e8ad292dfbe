// One version or submission, and one node.

const CAUSES = {
  seated: "Its first credit, from its rows and compute",
  helpful: "Its update was helpful",
  neutral: "Its update was neutral",
  harmful: "Its update was harmful",
};

function originFacts(number, version, made) {
  const versionLink = (at) => (at == null ? null : link(`/tasks/${number}/versions/${at}`, `version ${at}`));
  return facts({
    Score: version?.score == null ? null : score(version.score),
    Group: made && [groupTag(made.group), `, turn ${made.turn}`],
    Leader: made && nodeLink(made.leader),
    "Trained from": versionLink(made?.base),
    "Merged into": versionLink(version?.parent),
    α: made?.alpha?.toFixed(6),
    Staleness: made?.staleness,
    Time: when(version?.time ?? made.decided ?? made.submitted),
  });
}

function proofFacts(version, made) {
  const entries = {
    CID: version?.cid,
    Digest: version?.digest,
    Transaction: version?.transaction,
    "Submitted in": made?.transaction,
    "Ledger record": made?.record_cid,
    "Previous record": made?.previous_record_cid,
  };
  return facts(Object.fromEntries(Object.entries(entries).map(([name, value]) => [name, value && code(value)])));
}

/** `find` gives the version and the submission, of which either may be missing. */
function resultPage(number, find) {
  const [head, origin, proof, sealed] = [h("div"), h("div"), h("div"), h("p.faint.small")];
  const ofRulings = (member, text) => [...new Set(present(member.rulings.map(text)))].join("; ");
  const members = table(
    [
      ["Member", nodeLink],
      ["Verdict", (member) => badge(member.verdict)],
      ["Weight", (member) => member.rulings.map((ruling) => percent(ruling.weight)).join(", ") || "–", "number"],
      ["Reason", (member) => ofRulings(member, (ruling) => ruling.reason), "prose"],
    ],
    "No member was judged.",
    25,
  );
  const voters = table(
    [
      ["Voter", nodeLink],
      ["Vote", (vote) => badge(vote.choice)],
      ["Score", (vote) => score(vote.score), "number"],
      ["Reason", (vote) => vote.reason, "prose"],
    ],
    "Nobody has voted.",
  );
  const judged = [card("Members' updates", [members.element, sealed]), card("Votes", voters.element)];

  async function refresh() {
    const [version, made] = await find();
    const heading = version ? `Version ${version.version}` : `Submission ${made.submission}`;
    const story = !made
      ? "The initial weights of "
      : version
        ? `Made by submission ${made.submission} of `
        : "It made no version of ";
    const marks = [made && badge(made.outcome), version?.best && badge("best")];
    const about = h("span", null, story, link(`/tasks/${number}`, `task ${number}`), ".");
    fill(head, title(heading, marks, [about], version && downloadButton(number, version.version, "Download")));
    fill(origin, originFacts(number, version, made));
    fill(proof, proofFacts(version, made));
    for (const section of judged) section.hidden = !made;
    members.show(made?.verdicts ?? []);
    voters.show(made?.votes ?? []);
    fill(
      sealed,
      made?.record_unread && `Weights and reasons are in the sealed record, which was not read: ${made.record_unread}.`,
    );
  }

  const cards = [card("Origin", origin, { width: "narrow" }), card("On the chain", proof, { width: "wide" }), judged];
  return { element: h("div.page", null, head, cards), refresh, concerns: (event) => event.task === Number(number) };
}

function versionPage(number, at) {
  return resultPage(number, async () => {
    const version = await get(`/tasks/${number}/models/${at}`);
    return [version, version.submission && (await get(`/tasks/${number}/submissions/${version.submission}`))];
  });
}

function submissionPage(number, at) {
  return resultPage(number, async () => {
    const made = await get(`/tasks/${number}/submissions/${at}`);
    return [made.version && (await get(`/tasks/${number}/models/${made.version}`)), made];
  });
}

function nodePage(address) {
  let moves = [];
  const [head, about] = [h("div"), h("div")];
  const why = (move) => CAUSES[move.cause] ?? sentence(move.cause);
  const place = (move) => `/tasks/${move.task}${move.submission ? `/submissions/${move.submission}` : ""}`;
  const figure = chart("The node's credit in each of its tasks", (plot) => {
    const move = moves[plot.cursor.idx];
    return move && { text: `Task ${move.task}: ${move.credit.toFixed(3)}. ${why(move)}.`, path: place(move) };
  });
  const history = table(
    [
      ["Task", (move) => link(`/tasks/${move.task}`, move.task)],
      ["Submission", (move) => (move.submission ? link(place(move), move.submission) : "–")],
      ["Credit", (move) => move.credit.toFixed(3), "number"],
      [
        "Change",
        (move) => (!move.change ? "–" : `${move.change < 0 ? "−" : "+"}${Math.abs(move.change).toFixed(3)}`),
        "number",
      ],
      ["Why", why, "prose"],
      ["Time", (move) => when(move.time), "number"],
    ],
    "It has not taken part in a task.",
  );

  function drawCredit(tasks) {
    if (moves.length < 2) return figure.showNothing("Its credit has not moved yet.");
    const line = { stroke: () => colour("--accent"), width: 2, points: { show: false } };
    const starts = axis({
      size: 24,
      splits: () => moves.flatMap((move, at) => (move.change == null ? [at] : [])),
      values: (plot, ticks) => {
        const width = (at) => plot.valToPos(ticks[at + 1] ?? Infinity, "x") - plot.valToPos(ticks[at], "x");
        return ticks.map((tick, at) => (width(at) > 50 ? `Task ${moves[tick].task}` : ""));
      },
    });
    const options = { series: [{}, ...tasks.map(() => line)], scales: CREDIT_SCALES, axes: [starts, valueAxis()] };
    const lines = tasks.map((task) => moves.map((move) => (move.task === task ? move.credit : null)));
    figure.show(tasks.join(), options, [moves.map((_, at) => at), ...lines], "Credit starts afresh in each task.");
  }

  async function refresh() {
    const [node, all] = await Promise.all([get(`/nodes/${address}`), list(`/nodes/${address}/credits`)]);
    moves = all.map((move, at) => ({
      ...move,
      change: all[at - 1]?.task === move.task ? move.credit - all[at - 1].credit : null,
    }));
    fill(head, title(node.name, node.revoked && badge("revoked"), [code(node.address)]));
    const tasks = node.tasks.map((task, at) => [at > 0 && ", ", link(`/tasks/${task}`, task)]);
    fill(
      about,
      facts({
        Reputation: node.reputation.toFixed(3),
        Endpoint: node.endpoint ?? "none, so it never leads",
        Tasks: tasks.length ? tasks : "none",
      }),
    );
    drawCredit(node.tasks);
    history.show(moves.toReversed());
  }

  const cards = [card("Credit", figure.element, { width: "wide" }), card("Standing", about, { width: "narrow" })];
  return { element: h("div.page", null, head, cards, card("Why it moved", history.element)), refresh };
}
