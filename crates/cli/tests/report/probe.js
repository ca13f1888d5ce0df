// Lets a test use a report as a person would: through events, text and pixels.
// A place on the timeline is a worker and a fraction of the way across.

const problems = [];
addEventListener("error", ({ message }) => problems.push(message));
addEventListener("securitypolicyviolation", ({ blockedURI }) => problems.push(blockedURI));

const find = (selector) => document.querySelector(selector);
const findAll = (selector) => [...document.querySelectorAll(selector)];
const texts = (selector) => findAll(selector).map((node) => node.textContent);
const rows = (id) =>
  findAll(`#${id} tbody tr`).map((row) =>
    [...row.cells].slice(0, -1).map((cell) => cell.textContent),
  );
const facts = (id) =>
  Object.fromEntries(
    findAll(`#${id} dl div`).map((fact) => [...fact.children].map((n) => n.textContent)),
  );
const range = () => find("#range").value;
const press = (key) =>
  find("#timeline").dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true }));

/** `down` is how far down the worker's row. Worker -1 is the row of the critical path. */
function place(worker, across, down = 0.6) {
  const { clientWidth, clientHeight } = find("#timeline");
  const top = RULER + PATH_ROW + PATH_GAP;
  const pitch = (clientHeight - top) / (rows("workers").length - 1 + rows("traffic").length);
  const y = worker < 0 ? RULER + down * PATH_ROW : top + (worker + down) * pitch;
  return [GUTTER + across * (clientWidth - GUTTER), y];
}

/** The color of a pixel, by its name in the theme if it has one. */
function colorAt(...where) {
  const [x, y] = place(...where).map((length) => length * devicePixelRatio);
  const [r, g, b, alpha] = find("#timeline").getContext("2d").getImageData(x, y, 1, 1).data;
  const color = `#${((r << 16) | (g << 8) | b).toString(16).padStart(6, "0")}`;
  const style = getComputedStyle(document.body);
  const themed = ["idle", "ink", "failed"].find(
    (name) => style.getPropertyValue(`--${name}`) === color,
  );
  return alpha === 0 ? "blank" : (themed ?? color);
}

function point(type, worker, across, options = {}) {
  const [x, y] = place(worker, across);
  const { left, top } = find("#timeline").getBoundingClientRect();
  const Type = type === "wheel" ? WheelEvent : PointerEvent;
  const where = { clientX: left + x, clientY: top + y, bubbles: true, cancelable: true };
  find("#timeline").dispatchEvent(new Type(type, { ...where, ...options }));
}

/** Replaces the document with the result, as JSON that needs no escaping in HTML. */
function answer(script) {
  addEventListener("load", () => {
    let value = null;
    try {
      value = script();
    } catch (error) {
      problems.push(error.stack);
    }
    const escape = (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;
    const result = document.createElement("answer");
    result.textContent = JSON.stringify({ value, problems }).replace(/[<>&\u00a0]/g, escape);
    document.documentElement.replaceChildren(result);
  });
}
