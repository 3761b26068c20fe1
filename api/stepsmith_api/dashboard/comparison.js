// Curves, results and specs of some jobs, side by side.

import { curves } from "./curves.js";
import { badge, card, h, link, notice, small, table } from "./dom.js";
import { differingPaths, distinctions, flattened, isLog, metricName, plain, score } from "./format.js";
import { describeTask } from "./job-parts.js";
import { call, unlessGone } from "./server.js";

export const MOST_JOBS = 16;
export const ONE_TASK_EACH = "Each table holds one task. Scores of different tasks are not ranked against each other.";

const VERDICTS = { better: "better than", worse: "worse than", unclear: "not clearly different from" };

export function comparison(signal) {
  const live = curves(signal), results = new Map();

  /** The jobs, each with its `label`, and its `result` if it has one. */
  async function read(jobs) {
    const unread = jobs.filter(({ id, status }) => status === "succeeded" && !results.has(id));
    await Promise.all(unread.map(async ({ id }) => results.set(id, await unlessGone(call(`/jobs/${id}/result`)))));
    return labelled(jobs).map((job) => ({ ...job, result: results.get(job.id) }));
  }

  const draw = (jobs) => [live.element, card("Test results", ranked(jobs)), card("Where the specs differ", differences(jobs))];
  return { read, draw, followCurves: live.follow };
}

/** Labels are never cut. They hold what tells the jobs apart, and the start of the id. */
function labelled(jobs) {
  const swept = distinctions(jobs.map((job) => job.sweep_values ?? {}));
  const hasOneName = new Set(jobs.map((job) => job.name)).size === 1;
  const joined = (...parts) => parts.filter(Boolean).join(" · ");
  return jobs.map((job, n) => {
    const shortLabel = joined(job.id.slice(0, 6), !hasOneName && job.name);
    return { ...job, shortLabel, label: joined(shortLabel, swept[n]) };
  });
}

const jobLink = ({ id, label }) => link(`#/jobs/${id}`, label);

/** Lists of the items whose scores may be ranked together. */
export const byTask = (items) => [...Map.groupBy(items, (item) => item.task_key).values()];

function ranked(jobs) {
  const groups = byTask(jobs.filter((job) => job.result)), waiting = jobs.filter((job) => !job.result);
  const apart = distinctions(groups.map(([job]) => ({ task: job.spec.task, seed: job.spec.seed })));
  const titles = groups.map(([job]) => describeTask(job.spec.task));
  const areAlike = new Set(titles).size < titles.length;
  return [
    groups.length > 1 && small(ONE_TASK_EACH),
    groups.map((group, n) =>
      h("div", { key: group[0].task_key, class: "group" }, h("h3", {}, titles[n]), areAlike && small(apart[n]), ranking(group), caveats(group)),
    ),
    waiting.length > 0 && h("p", {}, "No result: ", waiting.map((job) => h("span", { key: job.id }, jobLink(job), " ", badge(job.status), " "))),
  ];
}

function ranking(jobs) {
  const { metric, higher_is_better, error_unit } = jobs[0].result;
  const merit = ({ result }) => {
    const mean = Number(result.learned.mean);
    return Number.isNaN(mean) ? -Infinity : higher_is_better ? mean : -mean;
  };
  // An optimizer's mean leaves out the runs that diverged, so those decide first.
  const lost = ({ result }) => (isLog(metric) ? result.learned.diverged / result.tasks : 0);
  const divergence = ({ learned, tasks }) => learned.diverged > 0 && h("small", { class: "bad" }, `diverged on ${learned.diverged} of ${tasks}`);
  // An optimizer's tasks differ by powers of ten, so their spread says nothing of the optimizer.
  const interval = ({ low, high }) => !isLog(metric) && small(`${score(metric, low)} to ${score(metric, high)}`);
  const verdicts = ({ result }) =>
    result.baselines.map(({ label, verdict }) => h("div", { class: verdict }, `φ is ${VERDICTS[verdict]} ${label}`));
  return table(jobs.toSorted((a, b) => lost(a) - lost(b) || merit(b) - merit(a)), {
    Rank: jobs.length > 1 && ((_, n) => n + 1),
    Job: jobLink,
    [metricName(metric) + (error_unit && ` ÷ ${error_unit}`)]: ({ result }) => [score(metric, result.learned.mean), interval(result.learned), divergence(result)],
    "Against its baselines*": jobs.some((job) => job.result.baselines.length) && verdicts,
  });
}

/** Each caveat of the results once, with the jobs that it is about unless that is all of them. */
function caveats(jobs) {
  return [...new Set(jobs.flatMap((job) => job.result.caveats))].map((caveat) => {
    const about = jobs.filter((job) => job.result.caveats.includes(caveat));
    return notice("queued", caveat, about.length < jobs.length && small(about.map((job) => job.label).join("; ")));
  });
}

function differences(jobs) {
  const specs = jobs.map(({ spec }) => flattened(spec)), sections = Object.keys(jobs[0].spec);
  const place = (path) => sections.indexOf(path.split(".")[0]);
  const rows = differingPaths(specs).sort((a, b) => place(a) - place(b)).map((path) => ({ id: path }));
  if (!rows.length) return h("p", { class: "soft" }, "The specs are the same.");
  // The rows say what a sweep has set, so the headings need not.
  const columns = jobs.map((job, n) => [link(`#/jobs/${job.id}`, job.shortLabel), ({ id }) => plain(specs[n][id]) ?? "–"]);
  return h("div", { class: "fields-in-rows" }, table(rows, [["Field", ({ id }) => id], ...columns]));
}
