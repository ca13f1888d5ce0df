// Builds the page from its data.

function main() {
  const data = JSON.parse(byId("data").textContent);
  byId("data").remove();
  showHeader(data);
  showArrays(data);
  if (data.tasks.count === 0) return showFindings(data);

  document.querySelector("main").hidden = false;
  const run = new Run(data);
  const timeline = new Timeline(run, byId("timeline"));
  const controls = new Controls(timeline);
  const goTo = (task) => controls.goTo(task);
  showFindings(data, goTo);
  showLegend(data, run);
  showTables(data, run, goTo);
  showPredictions(data, run, goTo);
  showReasons(data, run);
  showTraffic(data);

  timeline.draw();
  new ResizeObserver(() => timeline.draw()).observe(timeline.canvas);
  matchMedia("(prefers-color-scheme: dark)").onchange = () => timeline.draw();
}

main();
