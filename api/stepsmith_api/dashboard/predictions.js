// A table job's predictions against the true values, on rows of new groups.

import { card, h, notice, small } from "./dom.js";
import { count } from "./format.js";

const MOST_CLASSES = 12, MOST_TICKS = 6;

export function predictionsCard({ predictions, metric }) {
  if (!predictions?.groups.length) return null;
  const { target, groups } = predictions;
  const rows = groups.map((group, n) => ({ group, truth: predictions.true[n], guess: predictions.predicted[n] }));
  const sample = `A sample of ${count(rows.length)} test rows, from ${count(new Set(groups).size)} new groups.`;
  return card(`Predicted against true ${target}`, (metric === "accuracy" ? confusion : scatter)(rows, target), small(sample));
}

/** Both axes have one scale, so a perfect prediction lies on the diagonal. */
function scatter(rows, target) {
  const shown = rows.filter(({ truth, guess }) => Number.isFinite(truth) && Number.isFinite(guess));
  const lost = rows.length - shown.length;
  const omission = lost > 0 && notice("bad", `Left out, as the prediction is not finite: ${count(lost)} of the rows.`);
  if (!shown.length) return omission;
  const { ticks, place } = scaleFor(shown.flatMap(({ truth, guess }) => [truth, guess]));
  const x = (value) => `${100 * place(value)}%`, y = (value) => `${100 - 100 * place(value)}%`, label = tickFormat(ticks);
  const tick = (value) => [
    h("line", { x1: x(value), x2: x(value), y1: 0, y2: "100%" }),
    h("line", { x1: 0, x2: "100%", y1: y(value), y2: y(value) }),
    h("text", { x: x(value), y: "100%", dy: 18, "text-anchor": "middle" }, label(value)),
    h("text", { x: -8, y: y(value), dy: 4, "text-anchor": "end" }, label(value)),
  ];
  const exact = (value) => value.toLocaleString("en", { maximumSignificantDigits: 7 });
  const point = ({ group, truth, guess }) =>
    h("circle", { cx: x(truth), cy: y(guess), r: 3 }, h("title", {}, `${group}: true ${exact(truth)}, predicted ${exact(guess)}`));
  const diagonal = h("line", { class: "diagonal", x1: 0, y1: "100%", x2: "100%", y2: 0 });
  return [
    h(
      "figure",
      { class: "scatter" },
      h("span", { class: "upright" }, "predicted"),
      h("svg", { role: "img", "aria-label": `Chart: predicted against true ${target}` }, ticks.map(tick), diagonal, shown.map(point)),
      h("figcaption", {}, "true"),
    ),
    omission,
    small("A point on the dashed line is predicted exactly. Hover over a point to see its group."),
  ];
}

/** Round ticks, and where a value lies on an axis from 0 to 1. */
function scaleFor(values) {
  const least = Math.min(...values), most = Math.max(...values), margin = 0.04 * (most - least || Math.abs(most) || 1);
  const low = least - margin, span = most + margin - low, decade = 10 ** Math.floor(Math.log10(span / MOST_TICKS));
  const step = [1, 2, 5, 10].map((n) => n * decade).find((each) => span / each <= MOST_TICKS);
  const ticks = Array.from({ length: MOST_TICKS }, (_, n) => (Math.ceil(low / step) + n) * step);
  return { ticks: ticks.filter((each) => each <= low + span), place: (value) => (value - low) / span };
}

function tickFormat(ticks) {
  const size = Math.max(...ticks.map(Math.abs));
  const notation = size < 1e-3 || size >= 1e15 ? "scientific" : size >= 1e4 ? "compact" : "standard";
  return new Intl.NumberFormat("en", { notation, maximumSignificantDigits: 10 }).format;
}

/** The commonest classes have a row and a column each, and the rest share one. */
function confusion(rows) {
  const uses = Map.groupBy(rows.flatMap(({ truth, guess }) => [truth, guess]), String);
  const commonest = [...uses.keys()].sort((a, b) => uses.get(b).length - uses.get(a).length);
  const named = commonest.slice(0, MOST_CLASSES).sort(new Intl.Collator("en", { numeric: true }).compare);
  const rest = commonest.length - named.length, classes = rest ? [...named, null] : named;
  const classOf = (value) => (named.includes(String(value)) ? String(value) : null);
  const heading = (scope) => (name) => h("th", { scope }, name ?? h("i", {}, `${count(rest)} more`));
  const line = (truth) => {
    const own = rows.filter((row) => classOf(row.truth) === truth);
    const cell = (guess) => {
      const found = own.filter((row) => classOf(row.guess) === guess).length;
      const tone = truth !== guess ? "wrong" : truth === null ? "mixed" : "right";
      return h("td", { class: tone, style: { "--share": String(found / (own.length || 1)) } }, count(found));
    };
    return h("tr", {}, heading("row")(truth), classes.map(cell));
  };
  const head = h("tr", {}, h("th", {}, "true ↓ predicted →"), classes.map(heading("col")));
  return [
    h("div", { class: "scroll" }, h("table", { class: "confusion" }, h("thead", {}, head), h("tbody", {}, classes.map(line)))),
    small("Each cell counts rows, and is shaded by its share of the true class. The diagonal holds the right predictions."),
  ];
}
