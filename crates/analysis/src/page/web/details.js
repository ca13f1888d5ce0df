// Describes one task, for the tooltip and for the panel under the timeline.

/** Lists `listed` predecessors at most, each a link that calls `goTo`. */
function describeTask(run, task, listed, goTo) {
  const { name, variant, at, color, category, outcome } = run.kind(task);
  const predecessors = run.predecessors(task);
  const ready = Math.max(run.submitted[task], run.end[predecessors[0]] ?? 0);
  const instant = (time) => formatInstant(time, run.end[task], run.duration(task) / 100);
  const links = predecessors.slice(0, listed).map((earlier) => {
    const text = `${shorten(run.kind(earlier).name, 40)} #${run.id[earlier]}`;
    return link(text, () => goTo(earlier));
  });
  if (predecessors.length > listed)
    links.push(` and ${formatCount(predecessors.length - listed)} more`);
  const notes = [category !== "compute" && category, run.onPath[task] && "on the critical path"];

  const facts = [
    ["Task", [`#${run.id[task]}`, ...notes.filter(Boolean)].join(", ")],
    ["Outcome", outcome],
    ["Variant", variant],
    ["Worker", run.lane(task).name],
    ["Duration", formatDuration(run.duration(task))],
    ["Submitted", instant(run.submitted[task])],
    [
      "Started",
      `${instant(run.start[task])}, ready for ${formatDuration(run.start[task] - ready)}`,
    ],
    ["Priority", run.priority[task] ? `${run.priority[task]}` : null],
    ["Tag", run.tag(task)],
    ["Line", at],
    ["After", ...links],
  ];
  return [
    element("h3", {}, named(name, swatch(cssColor(color)))),
    element("dl", {}, ...facts.filter(([, value]) => value).map(definition)),
  ];
}
