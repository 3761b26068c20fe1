import { badge, card, code, drawer, empty, fill, h, link, pager, row, small, table } from "../dom.js";
import { moment } from "../format.js";
import { actions, describe, progress, titleOf } from "../job-parts.js";
import { attempt, call, keepFresh } from "../server.js";
import { MOST_JOBS } from "./compare.js";

const STATUSES = ["queued", "running", "succeeded", "failed", "cancelled"];

export async function jobsPage(view, { query, signal }) {
  const chosen = new Set(), list = card();
  const filter = (name) => attempt(({ target }) => {
    target.value ? query.set(name, target.value) : query.delete(name);
    query.delete("cursor");
    history.replaceState(null, "", `#/jobs?${query}`);
    return refresh();
  });
  const search = h("input", {
    type: "search",
    placeholder: "Name or id",
    "aria-label": "Search",
    value: query.get("search"),
    oninput: filter("search"),
  });
  const status = h(
    "select",
    { "aria-label": "Status", value: query.get("status") ?? "", onchange: filter("status") },
    h("option", { value: "" }, "Any status"),
    STATUSES.map((name) => h("option", {}, name)),
  );
  const compare = h(
    "button",
    { disabled: true, title: `Tick 2 to ${MOST_JOBS} jobs`, onclick: () => (location.hash = `#/compare?jobs=${[...chosen]}`) },
    "Compare",
  );
  function choose(job, isChosen) {
    isChosen ? chosen.add(job.id) : chosen.delete(job.id);
    compare.disabled = chosen.size < 2 || chosen.size > MOST_JOBS;
  }
  const tick = (job) =>
    h("input", {
      type: "checkbox",
      id: `choose ${job.id}`,
      "aria-label": `Choose ${titleOf(job)}`,
      checked: chosen.has(job.id),
      onchange: ({ target }) => choose(job, target.checked),
    });
  const forget = (job) => () => {
    choose(job, false);
    return refresh();
  };
  const draw = drawer(list, ({ items, next, isFiltered }) => {
    if (!items.length && isFiltered) return empty("No job matches", "Change the search or the status.");
    if (!items.length) {
      const command = code("stepsmith submit digits-few-shot");
      return empty("No jobs yet", link("#/new", "Start from an example"), ", or run ", command);
    }
    return [
      table(items, {
        "": tick,
        Job: (job) => [link(`#/jobs/${job.id}`, titleOf(job)), small(describe(job))],
        Status: (job) => [badge(job.status), job.error && small(job.error.code)],
        Progress: progress,
        "Submitted*": (job) => h("time", { dateTime: job.created_at }, moment(job.created_at)),
        " *": (job) => row(actions(job, refresh, forget(job))),
      }),
      pager("jobs", query, next),
    ];
  });

  async function refresh() {
    const asked = String(query), page = await call(`/jobs?${asked}`);
    if (asked === String(query)) draw({ ...page, isFiltered: asked !== "" });
  }

  const inSweep = query.has("sweep") && small("Only the jobs of one sweep. ", link("#/jobs", "Show all"));
  fill(view, row(h("h1", {}, "Jobs"), search, status, compare), inSweep, list);
  await keepFresh(signal, refresh);
}
