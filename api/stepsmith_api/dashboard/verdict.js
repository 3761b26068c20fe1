// A result: the verdict, and what happened within the inner steps.

import { chart } from "./chart.js";
import { badge, card, folded, h, notice, small, table } from "./dom.js";
import { count, figure, score, words } from "./format.js";
import { galleryCard } from "./gallery.js";
import { predictionsCard } from "./predictions.js";

export function resultCards(result, dataset, signal) {
  const long = result.long_horizon, direction = result.higher_is_better ? 1 : -1;
  const caveats = result.caveats.map((caveat) => notice("queued", caveat));
  return [
    card("Verdict", h("p", { class: "lead" }, result.summary), comparison(result, result.tables[0], direction), caveats),
    long && card("At ten times the horizon", comparison(long, result.tables[1], direction)),
    predictionsCard(result),
    galleryCard(result.gallery, dataset),
    result.calibration && calibrationCard(result.calibration),
    card("Within a task", h("div", { class: "grid" }, innerCharts(result, signal))),
    result.details && folded("Every test run", runs([...result.details, ...(long?.details ?? [])])),
  ];
}

/** The words are the result document's own. This adds only the picture of each interval. */
function comparison({ baselines }, { title, headings, rows }, direction) {
  const ends = baselines.flatMap(({ difference: { low, high } }) => [Math.abs(low), Math.abs(high)]);
  const scale = direction / (1.1 * Math.max(1e-12, ...ends.filter(Number.isFinite)));
  const firstScore = headings.includes("tuned to") ? 2 : 1;
  const columns = headings.map((heading, n) => [n && n !== firstScore ? `${heading}*` : heading, (row) => cell(row[n])]);
  const ofBaseline = (draw) => (_, n) => n > 0 && draw(baselines[n - 1]);
  if (baselines.length)
    columns.splice(-1, 1,
      ["← worse · better →", ofBaseline((each) => interval(each, scale))],
      [headings.at(-1), ofBaseline((each) => badge(each.verdict))],
    );
  return [table(rows, columns), small(`${title}.`)];
}

/** An interval in brackets goes below its figure. */
function cell(text) {
  const [value, range] = text.split(" (");
  return [value, range && small(range.slice(0, -1))];
}

function interval({ difference: { mean, low, high }, verdict }, scale) {
  if (!Number.isFinite(low + high)) return "–";
  const x = (value) => `${50 + 50 * scale * value}%`;
  return h(
    "svg",
    { class: `interval ${verdict}`, role: "img", "aria-label": `φ is ${verdict}` },
    h("line", { class: "zero", x1: "50%", x2: "50%", y1: -8, y2: 34 }),
    h("line", { class: "span", x1: x(low), x2: x(high), y1: 13, y2: 13 }),
    h("circle", { cx: x(mean), cy: 13, r: 4.5 }),
  );
}

function calibrationCard(found) {
  const share = (value) => score("accuracy", value), points = (value) => `${(100 * value).toFixed(1)} points`;
  const rows = [
    ["Mean probability of φ's answers", share(found.confidence)],
    ["Its mean gap from the accuracy (the calibration error)", points(found.calibration_error)],
    [`That gap without the temperature of ${figure(found.temperature.toPrecision(3))}`, points(found.uncalibrated_error)],
    ["Pictures of other classes that get “none of these”", share(found.outsiders_refused)],
    ["Pictures that belong and get it too", share(found.members_refused)],
    ["How well the two are told apart (AUROC; 0.5 is chance)", found.auroc.toFixed(2)],
  ];
  return card(
    "Probabilities and “none of these”",
    table(rows, { "On the test episodes": ([name]) => name, "": ([, value]) => value }),
    small("The temperature and the threshold were chosen on validation episodes. φ answers “none of these” only when it is asked to."),
  );
}

function innerCharts({ learned, baselines, details }, signal) {
  const line = (label, values) => ({
    label: words(label.replace("mix_", "")),
    steps: values.map((_, n) => (details ? (100 * (n + 1)) / values.length : n + 1)),
    values,
    isMain: label === "φ",
  });
  const ofAll = (name) =>
    [{ label: "φ", ...learned }, ...baselines]
      .filter((each) => each.curves[name]?.length)
      .map((each) => line(each.label, each.curves[name]));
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
