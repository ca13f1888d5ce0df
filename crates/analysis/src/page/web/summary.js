// Fills in the figures, the diagnosis, the legend and the tables.

const LEGEND_NAMES = 8;
const IDLE_CAUSES = {
  dependencies: "Every task left was waiting for another",
  late_submission: "A task could have run, but was not yet submitted",
  submitting: "A task was ready, but the submitter was in the program",
  ready: "A task was ready, but had not been picked up",
  placement: "A task was ready, but waited for another worker or for its data",
};

/** Each part is a fraction and a color. */
function bar(...parts) {
  const segments = parts.map(([fraction, background]) => {
    const segment = element("i", {});
    Object.assign(segment.style, { width: `${100 * fraction}%`, background });
    return segment;
  });
  return element("div", { className: "bar" }, ...segments);
}

function showHeader(data) {
  document.title = `${data.title} · Anabranch report`;
  byId("title").textContent = data.title;
  const figures = [
    ["Tasks", formatCount(data.programTasks)],
    ["Workers", formatCount(data.lanes.length)],
    ["Makespan", formatDuration(data.makespan)],
    ["Computing", formatPercent(data.shares.compute)],
    ["Critical path", formatDuration(data.pathCodelets.total)],
    ["Parallelism", data.parallelism.toFixed(1)],
    ["Moved", data.transferredBytes > 0 && formatBytes(data.transferredBytes)],
    ["Prediction error", data.predictionError !== null && formatPercent(data.predictionError)],
    ["Scheduler", data.reasons.length > 0 && data.scheduler && shorten(data.scheduler, 20)],
  ].filter(([, value]) => value);
  byId("figures").append(...figures.slice(0, data.tasks.count > 0 ? Infinity : 2).map(definition));
}

function showFindings({ findings }, goTo) {
  for (const { cause, headline, detail, example } of findings) {
    const item = element(
      "li",
      { className: cause },
      element("strong", {}, `${headline}.`),
      ` ${detail} `,
    );
    if (example !== null) item.append(link("Show the task", () => goTo(example)));
    byId("findings").append(item);
  }
}

function showLegend({ codelets }, run) {
  const kinds = codelets.rows.slice(0, LEGEND_NAMES).map(({ longest }) => run.kind(longest));
  const mark = (name, color) => named(name, swatch(`var(--${color})`, "swatch mark"));
  const legend = byId("legend");
  const moves = run.kinds.filter((kind) => kind.category === "transfer");
  const names = new Map([...kinds, ...moves.slice(0, LEGEND_NAMES)].map((k) => [k.name, k.color]));
  legend.append(...Array.from(names, ([name, color]) => named(name, swatch(cssColor(color)))));
  legend.append(mark("critical path", "ink"));
  for (const [outcome, color] of [
    ["failed", "failed"],
    ["skipped", "muted"],
  ]) {
    if (run.kinds.some((kind) => kind.outcome === outcome)) legend.append(mark(outcome, color));
  }
}

function showCodelets(id, table, run, goTo) {
  const cells = (label, { count, total }, longest, color) => [
    label,
    formatCount(count),
    formatDuration(total),
    formatDuration(total / count),
    longest,
    formatPercent(ratio(total, table.total)),
    bar([ratio(total, table.total), color]),
  ];
  const rest = { count: table.count, total: table.total };
  const rows = table.rows.map((row) => {
    rest.count -= row.count;
    rest.total -= row.total;
    const kind = run.kind(row.longest);
    const color = cssColor(kind.color);
    const label = named(kind.name, swatch(color));
    if (row.category !== "compute") label.append(element("small", {}, ` ${row.category}`));
    const longest = link(formatDuration(run.duration(row.longest)), () => goTo(row.longest));
    return cells(label, row, longest, color);
  });
  if (rest.count > 0) {
    rows.push(cells(counted(table.names - rows.length, "other name"), rest, "", "var(--runtime)"));
  }
  fillTable(byId(id), ["Name", "Count", "Total", "Mean", "Max", "Share", ""], rows);
}

function showWorkers({ lanes, shares }) {
  const tasks = { count: lanes.reduce((sum, lane) => sum + lane.tasks.count, 0) };
  const busy = ["compute", "transfer", "runtime"];
  const rows = [{ name: "All", shares, tasks }, ...lanes].map(({ name, shares, tasks }) => [
    named(name),
    formatCount(tasks.count),
    ...[...busy, "idle"].map((use) => formatPercent(shares[use])),
    bar(...busy.map((use) => [shares[use], `var(--${use})`])),
  ]);
  fillTable(byId("workers"), ["Worker", "Count", "Compute", "Transfer", "Runtime", "Idle", ""], rows);
}

function showIdle({ idle }) {
  const rows = Object.entries(IDLE_CAUSES).map(([cause, text]) => [
    text,
    formatPercent(idle[cause]),
    bar([idle[cause], "var(--warning)"]),
  ]);
  fillTable(byId("idle"), ["Cause", "Share", ""], rows);
}

function showTables(data, run, goTo) {
  const { count, total } = data.pathCodelets;
  const share = formatPercent(ratio(total, data.makespan));
  byId("path-note").textContent = `${counted(count, "task")}, ${share} of the makespan`;
  showCodelets("codelets", data.codelets, run, goTo);
  showCodelets("path", data.pathCodelets, run, goTo);
  showWorkers(data);
  showIdle(data);
}
