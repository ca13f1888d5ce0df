// Describes one task or transfer, for the tooltip and for the panel under the timeline.

/** Lists `listed` other tasks at most, each a link that calls `goTo`. */
function describeTask(run, task, listed, goTo) {
  const { name, variant, at, color, category, outcome } = run.kind(task);
  const [placement, transfer] = [run.notes.placement(task), run.notes.transfer(task)];
  const predecessors = run.predecessors(task);
  const ready = Math.max(run.submitted[task], run.end[predecessors[0]] ?? 0);
  const instant = (time) => formatInstant(time, run.end[task], run.duration(task) / 100);
  const links = (tasks) => {
    const shown = tasks.slice(0, listed).map((to) => link(shortName(run, to), () => goTo(to)));
    if (tasks.length > listed) shown.push(` and ${formatCount(tasks.length - listed)} more`);
    return shown;
  };
  const notes = [category !== "compute" && category, run.onPath[task] && "on the critical path"];
  const isOnLink = run.notes.isOnLink[task];
  const readyFor = isOnLink ? "" : `, ready for ${formatDuration(run.start[task] - ready)}`;

  const facts = [
    ["Task", !isOnLink && [`#${run.id[task]}`, ...notes.filter(Boolean)].join(", ")],
    ["Outcome", outcome],
    ["Variant", variant],
    [isOnLink ? "Link" : "Worker", run.lane(task).name],
    ["Why here", placement?.why],
    ["Duration", formatDuration(run.duration(task))],
    ["Predicted", placement && formatPrediction(placement.predicted)],
    ["Size", transfer && formatTransfer(transfer.bytes, run.duration(task))],
    ["Other rank", transfer?.peer?.toString()],
    ["For", ...links([transfer?.purpose].filter(Number.isInteger))],
    ["Submitted", !isOnLink && instant(run.submitted[task])],
    ["Started", `${instant(run.start[task])}${readyFor}`],
    ["Priority", run.priority[task] ? `${run.priority[task]}` : null],
    ["Tag", run.tag(task)],
    ["Line", at],
    ["After", ...links(predecessors)],
    ["Transfers", ...links(run.notes.transfersFor(task))],
  ];
  return [
    element("h3", {}, named(name, swatch(cssColor(color)))),
    element("dl", {}, ...facts.filter(([, value]) => value).map(definition)),
    ...(placement?.choices.length ? [describeChoices(placement.choices)] : []),
  ];
}

function shortName(run, task) {
  const bytes = run.notes.transfer(task)?.bytes ?? 0;
  const mark = run.notes.isOnLink[task] ? formatBytes(bytes) : `#${run.id[task]}`;
  return `${shorten(run.kind(task).name, 40)} ${mark}`;
}

const formatPrediction = (nanos) => (nanos === null ? "unmeasured" : formatDuration(nanos));

const formatTransfer = (bytes, nanos) =>
  formatBytes(bytes) + (nanos > 0 ? ` at ${formatRate(bytes, nanos)}` : "");

function describeChoices(choices) {
  const rows = choices.map(({ worker, variant, predicted, transfer }) => [
    named(variant ? `${worker}, ${variant}` : worker),
    formatPrediction(predicted),
    transfer > 0 ? formatDuration(transfer) : "none",
  ]);
  const table = element("table", { className: "choices" });
  fillTable(table, ["Could run on", "Predicted", "Transfers"], rows);
  return table;
}
