import { badge, card, code, drawer, empty, fill, h, link, pager, row, small, table } from "../dom.js";
import { gap, hasEnded, isLog, metricName, moment, plain, score } from "../format.js";
import { action, titleOf } from "../job-parts.js";
import { call, keepFresh } from "../server.js";
import { MOST_JOBS, comparison } from "./compare.js";

const counts = (sweep) => Object.entries(sweep.counts).map(([status, n]) => `${n} ${status}`).join(", ");

export async function sweepsPage(view, { query, signal }) {
  const list = card();
  const draw = drawer(list, ({ items, next }) => {
    const command = code("stepsmith sweep digits-few-shot --over seed=0,1 --over outer.steps=100,300");
    if (!items.length) return empty("No sweeps yet", "A sweep tries lists of values in a spec: ", command);
    return [
      table(items, {
        Sweep: (sweep) => [link(`#/sweeps/${sweep.id}`, titleOf(sweep)), small(Object.keys(sweep.values).join(" × "))],
        Status: (sweep) => badge(sweep.status),
        Jobs: counts,
        "Submitted*": (sweep) => moment(sweep.created_at),
      }),
      pager("sweeps", query, next),
    ];
  });
  fill(view, h("h1", {}, "Sweeps"), list);
  await keepFresh(signal, async () => draw(await call(`/sweeps?${query}`)));
}

export async function sweepPage(view, { id, signal }) {
  const path = `/sweeps/${id}`, top = h("div", { class: "stack" });
  const settings = new Map();
  const { elements, show } = comparison(signal, (job) => [settings.get(job.id), `seed ${job.spec.seed}`].filter(Boolean).join(", "));
  const draw = drawer(top, (sweep) => [
    row(
      h("h1", {}, titleOf(sweep), " ", badge(sweep.status)),
      link(`#/jobs?sweep=${id}`, counts(sweep)),
      hasEnded(sweep)
        ? action("Delete", path, "DELETE", () => (location.hash = "#/sweeps"), "Delete this sweep and all its jobs?")
        : action("Cancel", `${path}/cancel`, "POST", refresh),
    ),
    card("Ranked on validation", ranking(sweep), settings.size > MOST_JOBS && small(`The first ${MOST_JOBS} jobs are compared below.`)),
  ]);

  async function refresh() {
    const [sweep, { items }] = await Promise.all([call(path), call(`/jobs?sweep=${id}&limit=500`)]);
    settings.clear();
    for (const { values, jobs } of sweep.ranking) {
      for (const job of jobs) settings.set(job, Object.values(values).map(plain).join(", ").slice(0, 40));
    }
    draw(sweep);
    const first = [...settings.keys()].slice(0, MOST_JOBS);
    if (items.length) await show(items.filter((job) => first.includes(job.id)).reverse());
  }

  fill(view, top, elements);
  await keepFresh(signal, refresh);
}

function ranking({ ranking, values, metric }) {
  const paths = Object.keys(values).filter((path) => path !== "seed");
  return [
    table(ranking, [
      ["Rank", (setting) => setting.rank ?? "–"],
      ...paths.map((path) => [path, (setting) => plain(setting.values[path])]),
      [metricName(metric), ({ mean, deviation }) => score(metric, mean) + (deviation == null ? "" : ` ${isLog(metric) ? "×/÷" : "±"} ${gap(metric, deviation).replace("×", "")}`)],
      ["Seeds done", (setting) => `${setting.succeeded} of ${setting.jobs.length}`],
    ]),
    small("Means over the seeds, with their standard deviation. A setting has a rank once all its seeds have succeeded."),
  ];
}
