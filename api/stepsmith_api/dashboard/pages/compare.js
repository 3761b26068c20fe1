import { curves } from "../curves.js";
import { badge, card, drawer, fill, h, small, table } from "../dom.js";
import { flattened, metricName, plain, scoreWith, words } from "../format.js";
import { sweptValues, titleOf } from "../job-parts.js";
import { call, keepFresh } from "../server.js";

export const MOST_JOBS = 16;

export async function comparePage(view, { query, signal }) {
  const ids = (query.get("jobs") ?? "").split(",").filter((id) => /^\w+$/.test(id));
  if (ids.length < 2 || ids.length > MOST_JOBS) throw new Error(`Choose 2 to ${MOST_JOBS} jobs to compare.`);
  const { elements, show } = comparison(signal);
  fill(view, h("h1", {}, `${ids.length} jobs compared`), elements);
  await keepFresh(signal, async () => show(await Promise.all(ids.map((id) => call(`/jobs/${id}`)))));
}

const shortened = (text) => (text.length > 36 ? `${text.slice(0, 35)}…` : text);
const shortLabel = (job) => `${job.id.slice(0, 6)} ${shortened(sweptValues(job) || job.name)}`;

/** Curves, results and specs of some jobs, side by side. */
export function comparison(signal, labelOf = shortLabel) {
  const live = curves(signal), results = new Map(), [ranking, specs] = [card(), card()];
  const [drawRanking, drawSpecs] = [drawer(ranking, ranked), drawer(specs, differences)];

  async function show(jobs) {
    const unread = jobs.filter(({ id, status }) => status === "succeeded" && !results.has(id));
    await Promise.all(unread.map(async ({ id }) => results.set(id, await call(`/jobs/${id}/result`))));
    const named = jobs.map((job) => ({ id: job.id, title: titleOf(job), label: labelOf(job) }));
    drawRanking(jobs.map(({ id, status }, n) => ({ ...named[n], status, result: results.get(id) })));
    drawSpecs(jobs.map(({ spec }, n) => ({ ...named[n], spec: flattened(spec) })));
    await live.follow(jobs.map((job, n) => ({ ...job, label: named[n].label })));
  }

  return { elements: [live.element, ranking, specs], show };
}

const jobLink = ({ id, label, title }) => h("a", { href: `#/jobs/${id}`, title }, label);

function ranked(jobs) {
  const merit = ({ result }) => (result.higher_is_better ? 1 : -1) * result.learned.mean || -Infinity;
  const done = jobs.filter((job) => job.result), waiting = jobs.filter((job) => !job.result);
  const verdicts = ({ result }) =>
    result.baselines.map(({ name, verdict }) => [h("span", { class: `badge ${verdict}` }, `${words(name)}: ${verdict}`), " "]);
  const tables = [...new Set(done.map((job) => job.result.metric))].map((metric) =>
    table(done.filter((job) => job.result.metric === metric).sort((a, b) => merit(b) - merit(a)), {
      Rank: (_, n) => n + 1,
      Job: jobLink,
      [metricName(metric)]: ({ result: { learned } }) => scoreWith(metric, learned.mean, learned.ci95),
      "φ against its baselines*": done.some((job) => job.result.baselines.length) && verdicts,
    }),
  );
  return [
    h("h2", {}, "Test results"),
    tables,
    done.length > 1 && small("Jobs with other data or seeds have other test tasks. And the best of many test results is partly luck: choose on validation."),
    waiting.length > 0 && h("p", {}, "No result: ", waiting.map((job) => [jobLink(job), " ", badge(job.status), " "])),
  ];
}

function differences(jobs) {
  const paths = [...new Set(jobs.flatMap(({ spec }) => Object.keys(spec)))];
  const differing = paths.filter((path) => new Set(jobs.map(({ spec }) => plain(spec[path]))).size > 1);
  const columns = differing.map((path) => [path, ({ spec }) => plain(spec[path]) ?? "–"]);
  const same = h("p", { class: "soft" }, "The specs are the same.");
  return [h("h2", {}, "Where the specs differ"), differing.length ? table(jobs, [["Job", jobLink], ...columns]) : same];
}
