// The curves of one job or several. The server thins them, so any length draws as fast.

import { chart } from "./chart.js";
import { h, region, row } from "./dom.js";
import { words } from "./format.js";
import { attempt, call, unlessGone } from "./server.js";

const POINTS = 2000;
const ORDER = ["loss", "validation_loss", "accuracy", "validation_accuracy", "gradient_norm"];

export function curves(signal) {
  const settings = { log: true, smoothing: 0.8, from: "", to: "" }, charts = new Map();
  let jobs = [], loaded = [], names = [], known, latestRequest = 0, hasMeans = false;

  const { element, redraw } = region(() => {
    const input = (properties) => h("input", properties);
    const set = (name, read, then) => attempt(({ target }) => {
      settings[name] = read(target);
      return then?.();
    });
    const step = (name, placeholder) =>
      input({ type: "number", min: 1, placeholder, value: settings[name], oninput: set(name, (x) => x.value), onchange: attempt(load) });
    const onSmoothing = set("smoothing", (x) => Number(x.value), () => (hasMeans ? draw() : load()));
    const controls = row(
      h("h2", {}, "Curves"),
      h("label", {}, input({ type: "checkbox", checked: settings.log, onchange: set("log", (x) => x.checked, draw) }), "Log scale"),
      h("label", {}, "Smoothing", input({ type: "range", min: 0, max: 0.99, step: 0.01, value: String(settings.smoothing), oninput: onSmoothing })),
      h("label", {}, "From step", step("from", "first")),
      h("label", {}, "to", step("to", "last")),
      h("button", { onclick: () => zoom("", ""), disabled: !settings.from && !settings.to }, "Reset zoom"),
    );
    const drawn = names.length ? names.map((name) => charts.get(name).element) : h("p", { class: "soft" }, "There are no points here yet.");
    return h("section", { class: "card" }, controls, h("div", { class: "grid" }, drawn));
  });

  function zoom(first, last) {
    Object.assign(settings, { from: String(first), to: String(last) });
    redraw();
    return attempt(load)();
  }

  async function load() {
    const request = ++latestRequest;
    hasMeans = settings.smoothing > 0; // they cost the server a read of every point
    const query = new URLSearchParams({ max_points: POINTS });
    if (settings.from > 0) query.set("after", Math.ceil(settings.from) - 1);
    if (settings.to > 0) query.set("until", Math.ceil(settings.to));
    const read = async (path) => (await unlessGone(call(path)))?.series ?? {};
    const answers = await Promise.all(
      jobs.map(async ({ id, label, step }) => {
        const path = `/jobs/${id}/metrics?${query}`, series = await read(path);
        // Thinning keeps the extremes, whose average is not the curve's.
        const isThinned = Math.min(step, query.get("until") ?? step) - query.get("after") > POINTS;
        return { label, series, means: isThinned && hasMeans ? await read(`${path}&keep=means`) : series };
      }),
    );
    if (request !== latestRequest || signal.aborted) return;
    loaded = answers;
    draw();
  }

  function draw() {
    names = ORDER.filter((name) => loaded.some(({ series }) => series[name]?.steps.length));
    const onZoom = (first, last) => zoom(Math.max(1, Math.floor(first)), Math.ceil(last));
    for (const name of names) {
      if (!charts.has(name)) charts.set(name, chart(words(name), signal, { onZoom }));
      const lines = loaded.map(({ label, series, means }) => ({
        label: label ?? words(name),
        means: means[name],
        ...(series[name] ?? { steps: [], values: [] }),
      }));
      charts.get(name).show(lines, {
        log: settings.log && !name.endsWith("accuracy"),
        smoothing: name.startsWith("validation") ? 0 : settings.smoothing,
      });
    }
    redraw();
  }

  /** Each job is {id, step, attempt}, and among several has a label. */
  async function follow(latest) {
    const state = JSON.stringify(latest.map(({ id, step, attempt, label }) => [id, step, attempt, label]));
    if (state === known) return;
    jobs = latest;
    await load();
    known = state;
  }

  return { element, follow };
}
