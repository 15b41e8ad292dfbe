// The lists of tasks and of nodes. A page is {element, refresh}, and `refresh` runs again whenever the chain has news.

function listPage(heading, about, rows, load) {
  const element = h("div.page", null, title(heading, null, [about]), h("section.card", null, rows.element));
  return { element, refresh: async () => rows.show(await load()) };
}

function tasksPage() {
  const columns = [
    ["Task", (task) => task.task],
    ["Name", (task) => link(`/tasks/${task.task}`, task.name.trim() || "(no name)")],
    ["State", (task) => badge(task.state)],
    ["Round", (task) => [`${whole(task.round)} of ${whole(task.rounds)}`, bar(task.round / task.rounds)], "number"],
    ["Nodes", (task) => task.nodes, "number"],
    ["Versions", (task) => whole(task.versions), "number"],
    ["Best", (task) => (task.best_version ? `${metricName(task.metric)} ${score(task.best_score)}` : "–"), "number"],
    ["Publisher", (task) => task.publisher.name],
    ["Published", (task) => when(task.published)],
  ];
  const rows = table(columns, ["No task has been published. Start one with ", code("bgfl publish TASK.toml")], 25);
  return listPage("Tasks", "Newest first.", rows, async () => (await list("/tasks")).toReversed());
}

function nodesPage() {
  const columns = [
    ["Node", (node) => [nodeLink(node), " ", node.revoked && badge("revoked")]],
    ["Reputation", (node) => [node.reputation.toFixed(3), bar(node.reputation)]],
    ["Tasks", (node) => node.tasks.length, "number"],
    ["Can lead", (node) => (node.endpoint ? "yes" : "no")],
    ["Address", (node) => code(node.address)],
  ];
  const about = "Reputation is the mean of a prior of 0.5 and a node's credit in its last five tasks.";
  return listPage("Nodes", about, table(columns, "No node has been admitted.", 25), () => list("/nodes"));
}
