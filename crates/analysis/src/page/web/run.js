// Unpacks the page's data. A task is a position in each column; `columns.rs` has the encoding.

const DIGITS = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz-_";
const DIGIT_VALUES = new Uint8Array(128);
[...DIGITS].forEach((digit, value) => (DIGIT_VALUES[digit.charCodeAt(0)] = value));

// These multiply rather than shift, because times exceed 32 bits.
function unsignedColumn(text, count) {
  const values = new Float64Array(count);
  for (let at = 0, index = 0, weight = 1; at < text.length; at++) {
    const digit = DIGIT_VALUES[text.charCodeAt(at)];
    values[index] += (digit & 31) * weight;
    weight = digit < 32 ? 1 : weight * 32;
    if (digit < 32) index++;
  }
  return values;
}

function signedColumn(text, count) {
  const values = unsignedColumn(text, count);
  for (let i = 0; i < count; i++) values[i] = values[i] & 1 ? -(values[i] + 1) / 2 : values[i] / 2;
  return values;
}

function accumulate(values) {
  for (let i = 1; i < values.length; i++) values[i] += values[i - 1];
  return values;
}

const differenceColumn = (text, count) => accumulate(signedColumn(text, count));
const taskList = ({ indices, count }) => new Uint32Array(differenceColumn(indices, count));

class Run {
  constructor({ tasks, kinds, strings, lanes, links, notes, path, makespan }) {
    const count = tasks.count;
    this.makespan = makespan;
    this.strings = strings;
    this.kinds = kinds.map(([name, category, variant, at, color, outcome]) => ({
      name: strings[name],
      variant: strings[variant ?? -1],
      at: strings[at ?? -1],
      category,
      color,
      outcome,
    }));
    this.id = differenceColumn(tasks.id, count);
    this.kindIndex = new Uint32Array(unsignedColumn(tasks.kind, count));
    this.priority = signedColumn(tasks.priority, count);
    this.tagIndex = unsignedColumn(tasks.tag, count);
    this.submitted = differenceColumn(tasks.submitted, count);
    this.start = unsignedColumn(tasks.delay, count);
    this.end = unsignedColumn(tasks.duration, count);
    for (let task = 0; task < count; task++) {
      this.start[task] += this.submitted[task];
      this.end[task] += this.start[task];
    }
    this.edgesEnd = accumulate(unsignedColumn(tasks.degree, count));
    this.edges = signedColumn(tasks.edges, this.edgesEnd.at(-1) ?? 0);

    this.notes = new Notes(notes, strings, count);
    this.lanes = [...lanes, ...links].map((lane) => ({ ...lane, tasks: taskList(lane.tasks) }));
    this.laneIndex = new Uint32Array(count);
    this.lanes.forEach(({ tasks }, lane) => tasks.forEach((task) => (this.laneIndex[task] = lane)));
    this.path = taskList(path);
    this.onPath = new Uint8Array(count);
    this.path.forEach((task) => (this.onPath[task] = 1));
  }

  kind(task) {
    return this.kinds[this.kindIndex[task]];
  }

  lane(task) {
    return this.lanes[this.laneIndex[task]];
  }

  tag(task) {
    return this.strings[this.tagIndex[task] - 1];
  }

  duration(task) {
    return this.end[task] - this.start[task];
  }

  /** The one that ended last, and so held the task up, comes first. */
  predecessors(task) {
    const distances = this.edges.subarray(this.edgesEnd[task - 1] ?? 0, this.edgesEnd[task]);
    return Array.from(distances, (back) => task - back).sort((a, b) => this.end[b] - this.end[a]);
  }
}
