// The curves of one job or several. The server thins them, so any length draws as fast.

import { chart } from "./chart.js";
import { fill, h, row } from "./dom.js";
import { words } from "./format.js";
import { attempt, call } from "./server.js";

const POINTS = 2000;
const ORDER = ["loss", "validation_loss", "accuracy", "validation_accuracy", "gradient_norm"];

export function curves(signal) {
  const input = (properties) => h("input", { ...properties });
  const log = input({ type: "checkbox", checked: true, onchange: draw });
  const smoothing = input({ type: "range", min: 0, max: 0.99, step: 0.01, value: 0.8, oninput: attempt(() => (hasMeans ? draw() : load())) });
  const [from, to] = ["first", "last"].map((placeholder) =>
    input({ type: "number", min: 1, placeholder, onchange: attempt(load) }),
  );
  const reset = h("button", { onclick: () => zoom("", ""), disabled: true }, "Reset zoom");
  const grid = h("div", { class: "grid" });
  const controls = row(
    h("h2", {}, "Curves"),
    h("label", {}, log, "Log scale"),
    h("label", {}, "Smoothing", smoothing),
    h("label", {}, "From step", from),
    h("label", {}, "to", to),
    reset,
  );
  const charts = new Map();
  let jobs = [], loaded = [], known, latestRequest = 0, hasMeans = false;

  function zoom(first, last) {
    [from.value, to.value] = [first, last];
    return attempt(load)();
  }

  async function load() {
    const request = ++latestRequest;
    hasMeans = smoothing.value > 0; // they cost the server a read of every point
    const query = new URLSearchParams({ max_points: POINTS });
    if (from.value > 0) query.set("after", Math.ceil(from.value) - 1);
    if (to.value > 0) query.set("until", Math.ceil(to.value));
    reset.disabled = !from.value && !to.value;
    const answers = await Promise.all(
      jobs.map(async ({ id, label, step }) => {
        const path = `/jobs/${id}/metrics?${query}`, { series } = await call(path);
        // Thinning keeps the extremes, whose average is not the curve's.
        const isThinned = Math.min(step, query.get("until") ?? step) - query.get("after") > POINTS;
        return { label, series, means: isThinned && hasMeans ? (await call(`${path}&keep=means`)).series : series };
      }),
    );
    if (request !== latestRequest || signal.aborted) return;
    loaded = answers;
    draw();
  }

  function draw() {
    const names = ORDER.filter((name) => loaded.some(({ series }) => series[name]?.steps.length));
    const onZoom = (first, last) => zoom(Math.max(1, Math.floor(first)), Math.ceil(last));
    for (const name of names) {
      if (!charts.has(name)) charts.set(name, chart(words(name), signal, { onZoom }));
    }
    const elements = names.map((name) => charts.get(name).element);
    if (!names.length) fill(grid, h("p", { class: "soft" }, "There are no points here yet."));
    else if (elements.length !== grid.childElementCount || elements.some((x) => !x.isConnected)) {
      fill(grid, elements);
    }
    for (const name of names) {
      const lines = loaded.map(({ label, series, means }) => ({
        label: label ?? words(name),
        means: means[name],
        ...(series[name] ?? { steps: [], values: [] }),
      }));
      charts.get(name).show(lines, {
        log: log.checked && !name.endsWith("accuracy"),
        smoothing: name.startsWith("validation") ? 0 : Number(smoothing.value),
      });
    }
  }

  /** Each job is {id, step, attempt}, and among several has a label. */
  async function follow(latest) {
    const state = JSON.stringify(latest.map(({ id, step, attempt }) => [id, step, attempt]));
    if (state === known) return;
    jobs = latest;
    await load();
    known = state;
  }

  return { element: h("section", { class: "card" }, controls, grid), follow };
}
