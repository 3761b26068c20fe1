import { MOST_JOBS, ONE_TASK_EACH, byTask, comparison } from "../comparison.js";
import { badge, card, empty, h, link, pager, row, small, table } from "../dom.js";
import { hasEnded, metricName, moment, plain, score, spread } from "../format.js";
import { action, canResume, titleOf } from "../job-parts.js";
import { call } from "../server.js";

const counts = ({ counts, deleted }) =>
  Object.entries(counts).map(([status, n]) => `${n} ${status}`).join(", ") + (deleted ? ` (${deleted} since deleted)` : "");

export function sweepsPage(view, { query }) {
  const list = ({ items, next }) => {
    if (!items.length) return empty("No sweeps yet", "A sweep runs a job for each combination of the values that you list.");
    const sweeps = table(items, {
      Sweep: (sweep) => [link(`#/sweeps/${sweep.id}`, titleOf(sweep)), small(Object.keys(sweep.values).join(" × "))],
      Status: (sweep) => badge(sweep.status),
      Jobs: counts,
      "Submitted*": (sweep) => moment(sweep.created_at),
    });
    return [sweeps, pager("sweeps", query, next)];
  };
  const draw = (page) => [
    row(h("h1", {}, "Sweeps"), h("a", { class: "button", href: "#/new?sweep" }, "New sweep")),
    card(null, list(page)),
  ];
  return view.live({ load: () => call(`/sweeps?${query}`), draw }).start();
}

export function sweepPage(view, { id }) {
  const path = `/sweeps/${id}`, compared = comparison(view.signal);

  async function load() {
    const [sweep, { items }] = await Promise.all([call(path), call(`/jobs?sweep=${id}&limit=500`)]);
    const best = sweep.ranking.flatMap((setting) => setting.jobs).filter((id) => items.some((job) => job.id === id)).slice(0, MOST_JOBS);
    return { sweep, jobs: items, shown: await compared.read(items.filter((job) => best.includes(job.id)).reverse()) };
  }

  const draw = ({ sweep, jobs, shown }) => [
    row(
      h("h1", {}, titleOf(sweep), " ", badge(sweep.status)),
      link(`#/jobs?sweep=${id}`, counts(sweep)),
      jobs.some(canResume) && action("Resume", `${path}/resume`, "POST", refresh),
      hasEnded(sweep)
        ? action("Delete", path, "DELETE", () => (location.hash = "#/sweeps"), "Delete this sweep and all its jobs?")
        : action("Cancel", `${path}/cancel`, "POST", refresh, "Cancel all the jobs of this sweep that have not ended?"),
    ),
    card("Ranked on validation", rankings(sweep), jobs.length > shown.length && small(`The first ${shown.length} jobs are compared below.`)),
    shown.length > 0 && compared.draw(shown),
  ];
  const after = ({ shown }) => compared.followCurves(shown);
  const { start, refresh } = view.live({ load, draw, after, gone: "This sweep has been deleted." });
  return start();
}

function rankings({ ranking, values, metric }) {
  const paths = Object.keys(values).filter((path) => path !== "seed");
  const seeds = ({ succeeded, jobs, deleted }) => [`${succeeded} of ${jobs.length + deleted}`, deleted > 0 && small(`${deleted} deleted`)];
  const groups = byTask(ranking.map((setting) => ({ ...setting, id: JSON.stringify(setting.values) })));
  const columns = [
    ["Rank", (setting) => setting.rank ?? "–"],
    ...paths.map((path) => [path, (setting) => plain(setting.values[path])]),
    [metricName(metric), ({ mean, deviation }) => score(metric, mean) + (deviation == null ? "" : ` ${spread(metric, deviation)}`)],
    ["Seeds done", seeds],
  ];
  return [
    groups.length > 1 && small(ONE_TASK_EACH),
    groups.map((group) => h("div", { key: group[0].task_key, class: "group" }, table(group, columns))),
    small("Means over the seeds, with their standard deviation. A setting has a rank once all its seeds have succeeded."),
  ];
}
