// Draws a row for the critical path and one for each worker and link. Lengths are CSS pixels.

const GUTTER = 160;
const RULER = 22;
const PATH_ROW = 26;
const PATH_GAP = 8;
const SHORTEST_SPAN = 20;
const LABEL_WIDTH = 30;
const NAMED_ROWS = 64;
const NAME_HEIGHT = 14;
const MOST_LINKS = 400;
const DIMMED_OPACITY = 0.2;

class Timeline {
  constructor(run, canvas) {
    this.run = run;
    this.canvas = canvas;
    this.context = canvas.getContext("2d");
    this.whole = Math.max(run.makespan, SHORTEST_SPAN);
    this.view = { from: 0, span: this.whole };
    this.selected = null;
    this.pathOnly = false;

    const lanes = run.lanes.length;
    // Thinner than five pixels only to stay within the size that browsers allow a canvas.
    const thinnest = lanes <= NAMED_ROWS ? NAME_HEIGHT : Math.min(5, 4096 / lanes);
    const pitch = Math.max(Math.min(Math.floor(560 / lanes), 52), thinnest);
    const top = RULER + PATH_ROW + PATH_GAP;
    this.height = Math.ceil(top + lanes * pitch);
    this.labelEvery = 2 ** Math.max(Math.ceil(Math.log2(NAME_HEIGHT / pitch)), 0);
    this.pathRow = { track: new Track(run, run.path), top: RULER, height: PATH_ROW };
    this.laneRows = run.lanes.map(({ tasks }, lane) =>
      this.laneRow(tasks, top + lane * pitch, pitch),
    );
    this.rows = [this.pathRow, ...this.laneRows];
    // The bold ones last, since they can reach into the next row.
    this.marks = this.laneRows.flatMap((row) => row.marks).sort((a, b) => a.bold - b.bold);
    canvas.style.height = `${this.height}px`;
  }

  /** A row's marks are strips along its tasks, each with the name of its color in the theme. */
  laneRow(tasks, top, pitch) {
    const run = this.run;
    const height = pitch >= 16 ? pitch - 8 : pitch * 0.8;
    const where = (test) => new Track(run, tasks.filter(test));
    const withOutcome = (outcome) => where((task) => run.kind(task).outcome === outcome);
    const underline = { top: top + height, height: pitch >= 16 ? 3 : 1, bold: false };
    const flag = { top, height: Math.max(height / 4, 6), bold: true };
    const marks = [
      { track: where((task) => run.onPath[task]), color: "ink", ...underline },
      { track: withOutcome("skipped"), color: "muted", ...flag },
      { track: withOutcome("failed"), color: "failed", ...flag },
    ];
    return { track: new Track(run, tasks), top, height, marks };
  }

  get plotWidth() {
    return Math.max(this.canvas.clientWidth - GUTTER, 1);
  }

  timeAt(x) {
    return this.view.from + ((x - GUTTER) / this.plotWidth) * this.view.span;
  }

  taskAt(x, y) {
    const row = this.rows.findLast(({ top }) => top <= y);
    if (!row || x < GUTTER) return null;
    return row.track.nearest(this.timeAt(x), (3 * this.view.span) / this.plotWidth);
  }

  show(from, span) {
    span = clamp(span, SHORTEST_SPAN, this.whole);
    this.view = { from: clamp(from, 0, this.whole - span), span };
    this.draw();
  }

  /** Magnifies by `factor`, keeping `time` where it is. */
  zoom(factor, time = this.view.from + this.view.span / 2) {
    const { from, span } = this.view;
    const zoomed = clamp(span / factor, SHORTEST_SPAN, this.whole);
    this.show(time - ((time - from) * zoomed) / span, zoomed);
  }

  pan(pixels) {
    this.show(this.view.from + (pixels / this.plotWidth) * this.view.span, this.view.span);
  }

  /** Centers `task` in a view of length `span`. */
  center(task, span) {
    span = Math.max(span, SHORTEST_SPAN);
    this.show(this.run.start[task] + (this.run.duration(task) - span) / 2, span);
  }

  draw() {
    const { canvas, context, view } = this;
    const style = getComputedStyle(canvas);
    this.theme = (name) => style.getPropertyValue(`--${name}`);
    this.scale = devicePixelRatio;
    this.columns = Math.max(Math.round(this.plotWidth * this.scale), 1);
    const [width, pixelsPerNano] = [this.plotWidth, this.plotWidth / view.span];
    // Clamped, because canvases lose precision far outside their bounds.
    this.x = (time) => GUTTER + clamp((time - view.from) * pixelsPerNano, -4, width + 4);
    canvas.width = Math.round(GUTTER * this.scale) + this.columns;
    canvas.height = Math.round(this.height * this.scale);

    this.drawTasks();
    context.scale(this.scale, this.scale);
    context.font = `12px ${style.fontFamily}`;
    context.textBaseline = "middle";
    this.drawLaneNames();
    context.beginPath();
    context.rect(GUTTER, 0, width, this.height);
    context.clip();
    this.drawRuler();
    for (const mark of this.marks) this.drawMark(mark);
    for (const row of this.rows) this.drawTaskNames(row);
    if (this.pathOnly) this.drawPath();
    if (this.selected !== null) this.drawSelection(this.selected);
    canvas.dispatchEvent(new Event("draw"));
  }

  isDimmed(task) {
    return this.pathOnly && !this.run.onPath[task];
  }

  /** Among narrow tasks, each column of pixels is a bar as tall as its worker was busy. */
  drawTasks() {
    const { run, context, canvas, columns, scale, view } = this;
    if (this.image?.width !== columns || this.image.height !== canvas.height) {
      this.image = context.createImageData(columns, canvas.height);
    }
    const pixels = new Uint32Array(this.image.data.buffer).fill(0);
    const wide = (5 * scale * view.span) / columns;
    for (const row of this.rows) {
      const bottom = Math.round((row.top + row.height) * scale);
      const height = bottom - Math.round(row.top * scale);
      let previous = null;
      row.track.sample(view, columns, (column, task, busy) => {
        const { color, outcome } = run.kind(task);
        const isWide = run.duration(task) > wide;
        // A faint first column tells neighbours of one color apart.
        const isEdge = isWide && task !== previous && column > 0;
        const faint = this.isDimmed(task) || isEdge || outcome === "skipped";
        const pixel = toPixel(color, faint ? DIMMED_OPACITY : 1);
        const top =
          bottom - (isWide ? height : Math.max(Math.round(busy * height), Math.min(height, 1)));
        for (let y = top; y < bottom; y++) pixels[y * columns + column] = pixel;
        previous = task;
      });
    }
    context.putImageData(this.image, canvas.width - columns, 0);
  }

  drawLaneNames() {
    const { context } = this;
    const write = (text, { top, height }) =>
      context.fillText(this.fit(text, GUTTER - 10), 0, top + height / 2);
    context.fillStyle = this.theme("ink");
    write("critical path", this.pathRow);
    for (let lane = 0; lane < this.laneRows.length; lane += this.labelEvery) {
      context.fillStyle = this.theme(this.run.lanes[lane].isDevice ? "accent" : "muted");
      write(this.run.lanes[lane].name, this.laneRows[lane]);
    }
  }

  /** The ticks' labels, and behind the tasks their lines and the rows' backgrounds. */
  drawRuler() {
    const { context, plotWidth } = this;
    const { from, span } = this.view;
    const least = Math.max((110 * span) / plotWidth, 1);
    const decade = 10 ** Math.floor(Math.log10(least));
    const step = decade * [1, 2, 5, 10].find((multiple) => multiple * decade >= least);
    context.globalCompositeOperation = "destination-over";
    for (let time = Math.ceil(from / step) * step; time < from + span; time += step) {
      const [x, label] = [Math.round(this.x(time)), formatInstant(time, from + span, step)];
      context.fillStyle = this.theme("muted");
      if (x + 5 + context.measureText(label).width < GUTTER + plotWidth) {
        context.fillText(label, x + 5, RULER / 2 - 1);
      }
      context.fillStyle = this.theme("rule");
      context.fillRect(x, 2, 1, this.height);
    }
    context.fillStyle = this.theme("idle");
    for (const { top, height } of this.rows) context.fillRect(GUTTER, top, plotWidth, height);
    context.globalCompositeOperation = "source-over";
  }

  drawMark({ track, color, top, height, bold }) {
    if (track.tasks.length === 0) return;
    const { context, plotWidth } = this;
    const stretches = [];
    track.sample(this.view, plotWidth, (column) => {
      if (stretches.at(-1)?.to === column) stretches.at(-1).to++;
      else stretches.push({ from: column, to: column + 1 });
    });
    const fill = (color, wider, taller) => {
      context.fillStyle = this.theme(color);
      for (const { from, to } of stretches) {
        context.fillRect(
          GUTTER + from - wider,
          top - taller,
          to - from + 2 * wider,
          height + 2 * taller,
        );
      }
    };
    // With a border, a bold mark stands out from tasks of any color.
    if (bold) fill("card", 4, 2);
    fill(color, bold ? 2 : 0, 0);
  }

  drawTaskNames({ track, top, height }) {
    if (height < 13) return;
    const { run, context } = this;
    let previous = null;
    // A task that is wide enough for a name fills at least one of these slices.
    track.sample(this.view, Math.ceil((2 * this.plotWidth) / LABEL_WIDTH), (_, task) => {
      const left = Math.max(this.x(run.start[task]), GUTTER);
      const room = this.x(run.end[task]) - left;
      if (task === previous || room < LABEL_WIDTH || this.isDimmed(task)) return;
      previous = task;
      const { name, color } = run.kind(task);
      context.fillStyle = isLight(color) ? "#10151d" : "#ffffff";
      context.fillText(this.fit(name, room - 7), left + 4, top + height / 2 + 1);
    });
  }

  /** As much of `text` as fits in `width`, or nothing if that would be too little to read. */
  fit(text, width) {
    let length = Math.min(text.length, Math.ceil(width / 3));
    while (length >= Math.min(text.length, 3)) {
      const shown = shorten(text, length);
      const needed = this.context.measureText(shown).width;
      if (needed <= width) return shown;
      length = Math.min(length - 1, Math.ceil((length * width) / needed));
    }
    return "";
  }

  drawPath() {
    const path = this.run.path;
    const [first, last] = this.pathRow.track.within(this.view);
    if (last - first > MOST_LINKS) return;
    for (let i = Math.max(first, 1); i <= Math.min(last, path.length - 1); i++) {
      this.drawLink(path[i - 1], path[i]);
    }
  }

  drawSelection(task) {
    const inputs = [...this.run.predecessors(task), ...this.run.notes.transfersFor(task)];
    for (const earlier of inputs.slice(0, MOST_LINKS)) {
      this.drawLink(earlier, task);
      this.drawOutline(earlier, 1);
    }
    this.drawOutline(task, 2.5);
  }

  box(task) {
    const { top, height } = this.laneRows[this.run.laneIndex[task]];
    const [left, right] = [this.x(this.run.start[task]), this.x(this.run.end[task])];
    return { left, right, top, height, middle: top + height / 2 };
  }

  drawOutline(task, lineWidth) {
    const { left, right, top, height } = this.box(task);
    Object.assign(this.context, { lineWidth, strokeStyle: this.theme("ink") });
    this.context.strokeRect(left, top, Math.max(right - left, 1), height);
  }

  drawLink(earlier, later) {
    const [from, to, context] = [this.box(earlier), this.box(later), this.context];
    Object.assign(context, { lineWidth: 1, strokeStyle: this.theme("ink") });
    context.beginPath();
    context.moveTo(from.right, from.middle);
    context.lineTo(to.left, to.middle);
    context.stroke();
  }
}

/** `0xRRGGBB` as the four bytes of an image's pixel, read little-endian. */
const toPixel = (rgb, opacity) =>
  ((opacity * 255) << 24) | ((rgb & 0xff) << 16) | (rgb & 0xff00) | (rgb >> 16);

const isLight = (rgb) => 0.3 * (rgb >> 16) + 0.59 * ((rgb >> 8) & 0xff) + 0.11 * (rgb & 0xff) > 120;
