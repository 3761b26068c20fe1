// A line chart that follows its width and the colour scheme.

import { h, region } from "./dom.js";
import { count, figure } from "./format.js";

const HEIGHT = 210;
const variable = (name) => getComputedStyle(document.documentElement).getPropertyValue(name).trim();
const colour = (n) => variable("--series").split(/\s+/).at(n % 8);

/** A running mean whose start is not pulled towards zero. Gaps stay gaps. */
function smoothed(values, weight) {
  let sum = 0, total = 0;
  return values.map((value) => {
    if (!Number.isFinite(value)) return null;
    [sum, total] = [weight * sum + value, weight * total + 1];
    return sum / total;
  });
}

/** The point of a line that is closest to `step`, if the line reaches that far. */
function pointNear({ steps, values }, step) {
  if (!(steps[0] <= step && step <= steps.at(-1))) return null;
  const after = steps.findIndex((each) => each >= step);
  const n = step - steps[after - 1] < steps[after] - step ? after - 1 : after;
  return { step: steps[n], value: values[n] };
}

/** What hovering shows: the value that was measured, and then the smoothed one under its name. */
function reading(line, step) {
  const point = pointNear(line, step), smooth = line.smooth && pointNear(line.smooth, step);
  if (!point) return "–";
  const where = point.step === step ? "" : ` at ${count(point.step)}`;
  return `${figure(point.value)}${where}${smooth?.value == null ? "" : ` (smoothed: ${figure(smooth.value)})`}`;
}

function omissions(lines, log) {
  const values = lines.flatMap((line) => line.values), odd = values.find((value) => !Number.isFinite(value));
  return [
    odd !== undefined && ` · not finite in places (${odd})`,
    log && values.some((value) => Number.isFinite(value) && value <= 0) && " · the log scale leaves out values of 0 or less",
  ];
}

export function chart(title, signal, { across = "step", onZoom } = {}) {
  const area = document.createElement("div"); // uPlot draws in here, out of Preact's sight
  const attach = (holder) => holder?.append(area);
  let plot, layout, shown = [], remarks;
  const { element, redraw } = region(() =>
    h(
      "figure",
      {},
      h("h3", {}, title, h("span", { class: "bad" }, remarks)),
      h("div", { class: "plot", role: "group", "aria-label": `Chart: ${title}`, ref: attach }),
    ),
  );

  function options(lines, isLog, isSmoothed) {
    const grid = { stroke: () => variable("--line"), width: 1 };
    const axis = { stroke: () => variable("--soft"), grid, ticks: grid };
    const labels = (format) => (_, ticks) => ticks.map((x) => (x == null ? "" : format(x)));
    const series = (line, n, faint) => ({
      label: line.label,
      stroke: () => colour(n) + (faint ? "38" : ""),
      dash: n < 8 ? [] : [6, 4],
      width: faint ? 1 : line.isMain ? 3.5 : 1.75,
      value: ({ data }, _, __, index) => (index == null || faint ? "–" : reading(shown[n], data[0][index])),
      class: faint ? "faint" : "plain",
      ...(faint && { points: { show: false } }),
    });
    const zoom = ({ select }) => {
      if (select.width < 4) return;
      onZoom(...[select.left, select.left + select.width].map((x) => plot.posToVal(x, "x")));
      plot.setSelect({ width: 0, height: 0 }, false);
    };
    return {
      width: area.clientWidth || 300,
      height: HEIGHT,
      padding: [10, 24, 0, 0],
      scales: { x: { time: false }, y: isLog ? { distr: 3, range: paddedLogRange } : {} },
      axes: [
        { ...axis, size: 32, space: 80, incrs: WHOLE_STEPS, values: labels(count) },
        { ...axis, size: 80, values: labels(figure), ...(isLog ? LOG_TICKS : {}) },
      ],
      series: [
        { label: across },
        ...(isSmoothed ? lines.map((line, n) => series(line, n, true)) : []),
        ...lines.map((line, n) => series(line, n, false)),
      ],
      cursor: { drag: { setScale: !onZoom } },
      hooks: { setSelect: onZoom ? [zoom] : [] },
    };
  }

  /** Each line is {label, steps, values}, and may have `means` of that shape to smooth instead. */
  function show(lines, { log = false, smoothing = 0 } = {}) {
    const smooth = ({ steps, values }) => ({ steps, values: smoothed(values, smoothing) });
    shown = lines.map((line) => ({ ...line, smooth: smoothing ? smooth(line.means ?? line) : null }));
    remarks = omissions(lines, log);
    redraw();
    const drawable = (value) => (Number.isFinite(value) && (!log || value > 0) ? value : null);
    const drawn = [...shown, ...shown.flatMap((line) => line.smooth ?? [])];
    const data = uPlot.join(drawn.map(({ steps, values }) => [steps, values.map(drawable)]));
    const wanted = JSON.stringify([lines.map((line) => line.label), log, smoothing > 0]);
    if (wanted === layout) return plot.setData(data);
    plot?.destroy();
    [plot, layout] = [new uPlot(options(lines, log, smoothing > 0), data, area), wanted];
    for (const entry of area.querySelectorAll(".faint")) entry.hidden = true;
  }

  const resizing = new ResizeObserver(() => {
    if (area.clientWidth) plot?.setSize({ width: area.clientWidth, height: HEIGHT });
  });
  resizing.observe(area);
  const scheme = matchMedia("(prefers-color-scheme: dark)");
  scheme.addEventListener("change", () => plot?.redraw(), { signal });
  signal.addEventListener("abort", () => {
    resizing.disconnect();
    plot?.destroy();
  });
  return { element, show };
}

const WHOLE_STEPS = Array.from({ length: 24 }, (_, n) => [1, 2, 5][n % 3] * 10 ** Math.floor(n / 3));

// uPlot would widen a logarithmic axis to whole powers of ten, which flattens most loss curves.
const paddedLogRange = (_, low, high) => (low == null ? [0.1, 1] : [low / 1.05, high * 1.05]);
const LOG_TICKS = {
  filter: (_, ticks) => ticks,
  splits(_, __, low, high) {
    const decades = Math.log10(high / low), stride = Math.ceil(decades / 5), first = Math.ceil(Math.log10(low));
    if (decades > 3) return [0, 1, 2, 3, 4].map((n) => 10 ** (first + n * stride)).filter((x) => x <= high);
    const digits = decades > 1.5 ? 1 : decades > 0.3 ? 2 : 3;
    return [0.1, 0.3, 0.5, 0.7, 0.9].map((x) => +(low * (high / low) ** x).toPrecision(digits));
  },
};
