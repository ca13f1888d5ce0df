// Tasks that follow one another in time. Every question about them is a search, so that drawing
// costs by the pixel and not by the task.

/** The first position from `low` whose value exceeds `limit`. Quick when that is near `low`. */
function firstAbove(sorted, limit, low = 0) {
  let high = low;
  for (let step = 1; high < sorted.length && sorted[high] <= limit; step *= 2) {
    low = high + 1;
    high = Math.min(high + step, sorted.length);
  }
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (sorted[middle] <= limit) low = middle + 1;
    else high = middle;
  }
  return low;
}

class Track {
  constructor(run, tasks) {
    this.tasks = tasks;
    this.start = new Float64Array(tasks.length);
    this.end = new Float64Array(tasks.length);
    this.busyBefore = new Float64Array(tasks.length + 1);
    for (let i = 0; i < tasks.length; i++) {
      this.start[i] = run.start[tasks[i]];
      this.end[i] = run.end[tasks[i]];
      this.busyBefore[i + 1] = this.busyBefore[i] + this.end[i] - this.start[i];
    }
  }

  /**
   * Calls `visit(column, task, busy)` for each of `columns` equal slices of `view` that a task
   * touches. `busy` is the fraction of the slice spent in tasks, and `task` the one halfway through
   * that time, so that over many slices each color shows in proportion.
   */
  sample(view, columns, visit) {
    const { start, end, busyBefore, tasks } = this;
    const width = view.span / columns;
    let first = firstAbove(end, Math.ceil(view.from) - 1);
    for (let column = 0; column < columns && first < tasks.length; column++) {
      const from = view.from + column * width;
      const to = view.from + (view.span * (column + 1)) / columns;
      if (start[first] > to) continue;
      const last = firstAbove(start, to, first) - 1;
      const before = busyBefore[first] + Math.max(from - start[first], 0);
      const after = busyBefore[last + 1] - Math.max(end[last] - to, 0);
      const halfway = firstAbove(busyBefore, (before + after) / 2, first) - 1;
      visit(column, tasks[clamp(halfway, first, last)], (after - before) / width);
      first = end[last] > to ? last : last + 1;
    }
  }

  /** The positions of the tasks that touch `view`, as a half-open range. */
  within(view) {
    const first = firstAbove(this.end, view.from);
    return [first, firstAbove(this.start, view.from + view.span, first)];
  }

  /** The task at `time`, or else the nearest within `reach` of it. */
  nearest(time, reach) {
    const next = firstAbove(this.end, time);
    const ahead = (this.start[next] ?? Infinity) - time;
    const behind = time - (this.end[next - 1] ?? -Infinity);
    if (Math.min(ahead, behind) > reach) return null;
    return this.tasks[ahead <= behind ? next : next - 1];
  }
}
