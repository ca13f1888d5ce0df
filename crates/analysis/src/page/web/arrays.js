// Fills in the tables about lazy arrays, and shows those that have rows.

function showArrayCosts(id, heading, table, color) {
  const cells = (label, place, { count, total }) => [
    label,
    place,
    formatCount(count),
    formatDuration(total),
    formatDuration(total / count),
    bar([ratio(total, table.total), `var(--${color})`]),
  ];
  const rows = table.rows.map((row) => {
    const place = Object.assign(named(row.place), { title: shorten(row.lines.join("\n"), 2000) });
    return cells(named(row.what), place, row);
  });
  if (table.rest.rows > 0) rows.push(cells(counted(table.rest.rows, "other"), "", table.rest));
  showSection(id, [heading, "Lines", "Count", "Total", "Mean", ""], rows);
  byId("arrays").hidden &&= rows.length === 0;
}

function showArrays({ arrays }) {
  showArrayCosts("kernels", "Operations", arrays.kernels, "compute");
  showArrayCosts("waits", "Because", arrays.waits, "warning");
  showArrayCosts("fallbacks", "Function", arrays.fallbacks, "transfer");
}
