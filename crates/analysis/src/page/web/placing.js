// Fills in the tables about placements and transfers, and shows those that have rows.

function showSection(id, headings, rows) {
  byId(id).closest("section").hidden = rows.length === 0;
  fillTable(byId(id), headings, rows);
}

function showPredictions({ predictions }, run, goTo) {
  const rows = predictions.map(({ worst, count, predicted, real, error }) => {
    const [{ name, variant, color }, lane] = [run.kind(worst), run.lane(worst)];
    const label = named(name, swatch(cssColor(color)));
    label.append(element("small", {}, ` ${variant ?? ""} on ${lane.isDevice ? lane.name : "cpu"}`));
    return [
      label,
      formatCount(count),
      formatDuration(predicted / count),
      formatDuration(real / count),
      link(formatDuration(run.duration(worst)), () => goTo(worst)),
      formatPercent(ratio(error, real)),
      bar([Math.min(ratio(error, real), 1), "var(--warning)"]),
    ];
  });
  showSection("predictions", ["Name", "Count", "Predicted", "Real", "Worst", "Error", ""], rows);
}

function showReasons({ reasons }, run) {
  const total = reasons.reduce((sum, { counts }) => sum + counts[0] + counts[1], 0);
  const rows = reasons.map(({ why, counts }) => [
    run.strings[why],
    ...counts.map(formatCount),
    bar([counts[0] / total, "var(--compute)"], [counts[1] / total, "var(--good)"]),
  ]);
  showSection("reasons", ["Because", "On cores", "On devices", ""], rows);
}

function showTraffic({ traffic, makespan }) {
  const rows = traffic.map(({ name, count, bytes, busy }) => [
    named(name),
    formatCount(count),
    formatBytes(bytes),
    formatRate(bytes, busy * makespan),
    formatPercent(busy),
    bar([busy, "var(--transfer)"]),
  ]);
  showSection("traffic", ["Link", "Count", "Size", "Rate", "Busy", ""], rows);
}
