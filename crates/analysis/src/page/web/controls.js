// Connects the mouse, touch and keyboard to the timeline.

const DRAG_THRESHOLD = 4;

class Controls {
  constructor(timeline) {
    this.timeline = timeline;
    this.run = timeline.run;
    this.tooltip = byId("tooltip");
    this.drag = null;

    const canvas = timeline.canvas;
    canvas.addEventListener("draw", () => this.showRange());
    canvas.addEventListener("wheel", (event) => this.wheel(event), { passive: false });
    canvas.onpointerdown = (event) => this.press(event);
    canvas.onpointermove = (event) => this.hover(event);
    canvas.onpointerleave = () => (this.tooltip.hidden = true);
    canvas.onclick = (event) => this.drag?.moved || this.select(this.taskUnder(event));
    canvas.ondblclick = (event) => this.goTo(this.taskUnder(event));
    // On the window, so that a drag can leave the canvas.
    addEventListener("pointermove", (event) => this.dragTo(event));
    for (const end of ["pointerup", "pointercancel"]) {
      addEventListener(end, () => this.drag && (this.drag.held = false));
    }
    addEventListener("keydown", (event) => this.key(event));

    byId("zoom-in").onclick = () => timeline.zoom(2);
    byId("zoom-out").onclick = () => timeline.zoom(1 / 2);
    byId("reset").onclick = () => timeline.show(0, Infinity);
    byId("path-only").onchange = ({ target }) => {
      timeline.pathOnly = target.checked;
      timeline.draw();
    };
  }

  showRange() {
    const { from, span } = this.timeline.view;
    const instant = (time) => formatInstant(time, from + span, span / 100);
    byId("range").value = `${instant(from)} to ${instant(from + span)}`;
    this.tooltip.hidden = true;
  }

  pointer({ clientX, clientY }) {
    const { left, top } = this.timeline.canvas.getBoundingClientRect();
    return [clientX - left, clientY - top];
  }

  taskUnder(event) {
    return this.timeline.taskAt(...this.pointer(event));
  }

  select(task) {
    const details = byId("details");
    details.hidden = task === null;
    if (task !== null)
      details.replaceChildren(...describeTask(this.run, task, 50, (to) => this.goTo(to)));
    this.timeline.selected = task;
    this.timeline.draw();
  }

  /** Selects `task`, and zooms to it and its surroundings. */
  goTo(task) {
    if (task === null) return;
    this.select(task);
    this.timeline.center(task, 8 * this.run.duration(task));
    this.timeline.canvas.scrollIntoView({ block: "nearest" });
  }

  /** Selects the next or previous of `tasks`, and keeps it in view. */
  step(tasks, direction) {
    const { timeline, run } = this;
    const current = tasks.indexOf(timeline.selected);
    const task = current < 0 ? tasks.at(direction > 0 ? 0 : -1) : tasks[current + direction];
    if (task === undefined) return;
    this.select(task);
    const { from, span } = timeline.view;
    if (run.start[task] < from || run.end[task] > from + span) timeline.center(task, span);
  }

  wheel(event) {
    const { timeline } = this;
    const unit = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : 30;
    const [across, down] = [event.deltaX * unit, event.deltaY * unit];
    if (event.shiftKey || Math.abs(across) > Math.abs(down)) {
      timeline.pan(across || down);
    } else if (down > 0 && !event.ctrlKey && timeline.view.span === timeline.whole) {
      return; // With nothing left to zoom out to, the page scrolls.
    } else {
      const [x] = this.pointer(event);
      timeline.zoom(2 ** (-down / 200), timeline.timeAt(Math.max(x, GUTTER)));
    }
    event.preventDefault();
  }

  press({ button, clientX }) {
    if (button === 0) this.drag = { x: clientX, held: true, moved: false };
  }

  dragTo({ clientX }) {
    const drag = this.drag;
    if (!drag?.held || (!drag.moved && Math.abs(clientX - drag.x) < DRAG_THRESHOLD)) return;
    this.timeline.pan(drag.x - clientX);
    Object.assign(drag, { x: clientX, moved: true });
  }

  hover(event) {
    const { tooltip } = this;
    const task = this.drag?.held ? null : this.taskUnder(event);
    tooltip.hidden = task === null;
    if (task === null) return;
    tooltip.replaceChildren(...describeTask(this.run, task, 4));
    const beside = (at, size, room) =>
      Math.max(at + 14 + size < room ? at + 14 : at - 14 - size, 0);
    const x = beside(event.clientX, tooltip.offsetWidth, document.documentElement.clientWidth);
    const y = beside(event.clientY, tooltip.offsetHeight, innerHeight);
    tooltip.style.translate = `${x}px ${y}px`;
  }

  key(event) {
    const { timeline, run } = this;
    const lane = () => run.lane(timeline.selected ?? 0).tasks;
    const action = {
      "+": () => timeline.zoom(2),
      "=": () => timeline.zoom(2),
      "-": () => timeline.zoom(1 / 2),
      0: () => timeline.show(0, Infinity),
      ArrowLeft: () => timeline.pan(-timeline.plotWidth / 5),
      ArrowRight: () => timeline.pan(timeline.plotWidth / 5),
      "[": () => this.step(run.path, -1),
      "]": () => this.step(run.path, 1),
      ",": () => this.step(lane(), -1),
      ".": () => this.step(lane(), 1),
      z: () => this.goTo(timeline.selected),
      c: () => byId("path-only").click(),
      Escape: () => this.select(null),
    }[event.key];
    // Many keyboards need Alt or AltGr for brackets. Other chords belong to the browser.
    const isChord = "[]".includes(event.key)
      ? event.ctrlKey && !event.altKey
      : event.ctrlKey || event.altKey;
    if (!action || isChord || event.metaKey) return;
    event.preventDefault();
    action();
  }
}
