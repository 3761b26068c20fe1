export const count = (number) => number.toLocaleString("en");
export const words = (name) => name.replaceAll("_", " ");
export const plain = (value) => (typeof value === "string" ? value : JSON.stringify(value));
export const hasEnded = ({ status }) => !["queued", "running"].includes(status);

/** The API writes NaN and the infinities as strings. */
export function figure(value) {
  if (value == null) return "–";
  const number = Number(value), size = Math.abs(number);
  if (!Number.isFinite(number) || number === 0) return String(number);
  return size < 1e-4 || size >= 1e6 ? (+number.toPrecision(3)).toExponential() : String(+number.toPrecision(4));
}

export function duration(seconds) {
  const units = [["d", 86400], ["h", 3600], ["min", 60]];
  const [name, size] = units.find(([, each]) => seconds >= 2 * each) ?? ["s", 1];
  return `${Math.round(seconds / size)} ${name}`;
}

export const moment = (time) =>
  new Date(time).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });

export const isLog = (metric) => metric.startsWith("log10_");

/** A score in the units that people think in: losses, and not their logarithms. */
export function score(metric, value) {
  if (value == null) return "–";
  if (metric === "accuracy") return `${(100 * value).toFixed(1)}%`;
  return figure(isLog(metric) ? 10 ** value : value);
}

/** The standard deviation of a score. That of a logarithm is a factor. */
export function spread(metric, value) {
  if (metric === "accuracy") return `± ${(100 * value).toFixed(1)}`;
  return isLog(metric) ? `×/÷ ${figure((10 ** value).toPrecision(2))}` : `± ${figure(value.toPrecision(2))}`;
}

export const metricName = (metric) => words(metric.replace("log10_", "").replace("held_out", "held-out"));

export const columnType = ({ type, shape }) => (shape.length ? `${type} of ${shape.join("×")}` : type);

export const isSection = (value) => value?.constructor === Object;

/** {"outer.steps": 300, …} */
export function flattened(object, prefix = "") {
  const parts = Object.entries(object).map(([name, value]) =>
    isSection(value) ? flattened(value, `${prefix}${name}.`) : { [prefix + name]: value },
  );
  return Object.assign({}, ...parts);
}

/** The paths at which some flattened objects do not all agree. */
export function differingPaths(objects) {
  const paths = [...new Set(objects.flatMap(Object.keys))];
  return paths.filter((path) => new Set(objects.map((each) => JSON.stringify(each[path]))).size > 1);
}

/** For each object, its values where it differs from another: "outer.steps 300, seed 1". */
export function distinctions(objects) {
  const flat = objects.map((each) => flattened(each)), paths = differingPaths(flat);
  return flat.map((each) => paths.filter((path) => path in each).map((path) => `${path} ${plain(each[path])}`).join(", "));
}
