// A result: the verdict, and what happened within the inner steps.

import { chart } from "./chart.js";
import { badge, card, folded, h, notice, small, table } from "./dom.js";
import { count, figure, gap, isLog, metricName, scoreWith, words } from "./format.js";

export function resultCards(result, signal) {
  const long = result.long_horizon;
  return [
    card("Verdict", h("p", { class: "lead" }, result.summary), comparison(result, result)),
    long && card("At ten times the horizon", comparison(long, result)),
    card("Within a task", h("div", { class: "grid" }, innerCharts(result, signal))),
    result.details && folded("Every test run", runs([...result.details, ...(long?.details ?? [])])),
  ];
}

function comparison({ learned, baselines, tasks }, { metric, higher_is_better, protocol }) {
  const ends = baselines.map(({ difference }) => Math.abs(difference.mean) + +difference.ci95);
  const reach = 1.1 * Math.max(1e-12, ...ends.filter(Number.isFinite));
  const direction = higher_is_better ? 1 : -1;
  const difference = ({ difference: { mean, ci95 } }) => [
    gap(metric, mean, true),
    small(`${gap(metric, mean - ci95, true)} to ${gap(metric, +mean + +ci95, true)}`),
  ];
  const other = (name) => (each) => {
    const { mean, ci95 } = each.other_scores[name];
    return scoreWith(name, mean, ci95);
  };
  const speed = ({ speedup }) =>
    speedup.steps ? [`${speedup.steps.toFixed(1)}× in steps`, small(`${speedup.seconds.toFixed(1)}× in seconds`)] : "not reached";
  const others = Object.keys(learned.other_scores).filter(isLog);
  const isFew = protocol.test_examples && protocol.test_examples < 1000;
  return [
    table([{ name: "learned φ", ...learned }, ...baselines], [
      ["", (each) => [words(each.name), tuning(each), divergence(each, tasks)]],
      [metricName(metric), (each) => scoreWith(metric, each.mean, each.ci95)],
      ...others.map((name) => [`${metricName(name)}*`, other(name)]),
      ["speed to Adam's loss*", learned.speedup && speed],
      ["← worse · better →", (each) => each.verdict && interval(each, direction / reach)],
      [isLog(metric) ? "φ's loss ÷ this*" : "φ's difference*", (each) => each.verdict && difference(each)],
      ["φ is", (each) => each.verdict && badge(each.verdict)],
    ]),
    small(`${isLog(metric) ? "Geometric means" : "Means"} of ${count(tasks)} test tasks. Differences are paired, task by task, with 95% intervals.`),
    isFew && notice("queued", `All tasks come from only ${protocol.test_examples} test images. On others, the figures may differ by far more than the intervals say.`),
  ];
}

const tuning = ({ settings }) =>
  settings?.learning_rate &&
  small(`rate ${figure(settings.learning_rate.toPrecision(2))}`, settings.steps && `, ${settings.steps} steps`);
const divergence = ({ diverged }, tasks) =>
  diverged > 0 && h("small", { class: "bad" }, `diverged on ${diverged} of ${tasks}`);

function interval({ difference: { mean, ci95 }, verdict }, scale) {
  if (!Number.isFinite(mean + ci95)) return "–";
  const x = (value) => `${50 + 50 * scale * value}%`;
  return h(
    "svg",
    { class: `interval ${verdict}`, role: "img", "aria-label": `φ is ${verdict}` },
    h("line", { class: "zero", x1: "50%", x2: "50%", y1: -8, y2: 34 }),
    h("line", { class: "span", x1: x(mean - ci95), x2: x(mean + ci95), y1: 13, y2: 13 }),
    h("circle", { cx: x(mean), cy: 13, r: 4.5 }),
  );
}

function innerCharts({ learned, baselines, details }, signal) {
  const line = (label, values) => ({
    label: words(label.replace("mix_", "")),
    steps: values.map((_, n) => (details ? (100 * (n + 1)) / values.length : n + 1)),
    values,
    isMain: label === "learned φ",
  });
  const ofAll = (name) =>
    [{ name: "learned φ", ...learned }, ...baselines]
      .filter((each) => each.curves[name]?.length)
      .map((each) => line(each.name, each.curves[name]));
  const ofPhi = (pattern) =>
    Object.entries(learned.curves).filter(([name]) => pattern.test(name)).map((each) => line(...each));
  const wanted = [
    ["training loss", ofAll("loss"), true],
    ["query loss", ofAll("query_loss"), true],
    ["forget and input gates", ofPhi(/_gate$/), false],
    ["step size (RMS change of the weights)", ofAll("step_size"), true],
    ["mix of directions", ofPhi(/^mix_/), false],
    ["momentum (β₁)", ofPhi(/^momentum$/), false],
  ].filter(([, lines]) => lines.length);
  if (!wanted.length) return h("p", { class: "soft" }, "This φ takes no inner steps.");
  return wanted.map(([title, lines, log]) => {
    const { element, show } = chart(title, signal, { across: details ? "% of the run" : "inner step" });
    show(lines, { log });
    return element;
  });
}

function runs(details) {
  const cell = (name) => ({ runs: { [name]: run } }) =>
    run.diverged ? badge("diverged") : [figure(run.training_loss), small(`held out ${figure(run.held_out_loss)}`)];
  return table(details, [
    ["workload", (each) => each.workload],
    ["steps", (each) => count(each.steps)],
    ...Object.keys(details[0].runs).map((name) => [name, cell(name)]),
  ]);
}
