import { MOST_JOBS } from "../comparison.js";
import { badge, card, code, empty, h, link, pager, row, small, table } from "../dom.js";
import { moment } from "../format.js";
import { actions, describe, progress, titleOf } from "../job-parts.js";
import { attempt, call } from "../server.js";

const STATUSES = ["queued", "running", "succeeded", "failed", "cancelled"];

/** The ids that are ticked. They outlive a page of the list, so that jobs of several can be compared. */
const ticked = new Set();

export function jobsPage(view, { query }) {
  const load = async () => {
    const asked = String(query);
    return { ...(await call(`/jobs?${asked}`)), isFiltered: asked !== "" };
  };
  const draw = (page) => [
    row(h("h1", {}, "Jobs"), filters(), comparing()),
    query.has("sweep") && small("Only the jobs of one sweep. ", link("#/jobs", "Show all")),
    card(null, list(page)),
  ];
  const { start, refresh, redraw } = view.live({ load, draw });

  const filter = (name) => attempt(({ target }) => {
    target.value ? query.set(name, target.value) : query.delete(name);
    query.delete("cursor");
    history.replaceState(null, "", `#/jobs?${query}`);
    return refresh();
  });
  const filters = () => [
    h("input", {
      type: "search",
      placeholder: "Name, kind, column or id",
      "aria-label": "Search",
      maxLength: 200,
      value: query.get("search") ?? "",
      oninput: filter("search"),
    }),
    h(
      "select",
      { "aria-label": "Status", value: query.get("status") ?? "", onchange: filter("status") },
      h("option", { value: "" }, "Any status"),
      STATUSES.map((name) => h("option", {}, name)),
    ),
  ];

  function tick(ids, isTicked) {
    for (const id of ids) isTicked ? ticked.add(id) : ticked.delete(id);
    redraw();
  }
  const tickBox = (job) =>
    h("input", {
      type: "checkbox",
      "aria-label": `Choose ${titleOf(job)}`,
      checked: ticked.has(job.id),
      onchange: ({ target }) => tick([job.id], target.checked),
    });
  const comparing = () => [
    h("button", { disabled: !ticked.size, onclick: () => tick([...ticked], false) }, "Clear ticks"),
    h(
      "button",
      {
        disabled: ticked.size < 2 || ticked.size > MOST_JOBS,
        title: `Tick 2 to ${MOST_JOBS} jobs`,
        onclick: () => (location.hash = `#/compare?jobs=${[...ticked]}`),
      },
      ticked.size ? `Compare ${ticked.size}` : "Compare",
    ),
  ];
  const forget = (job) => () => {
    ticked.delete(job.id);
    return refresh();
  };

  function list({ items, next, isFiltered }) {
    if (!items.length && isFiltered) return empty("No job matches", "Change the search or the status.");
    if (!items.length) {
      const command = code("stepsmith submit stores-table");
      return empty("No jobs yet", link("#/new", "Start from an example"), ", or run ", command);
    }
    const jobs = table(items, {
      "": tickBox,
      Job: (job) => [link(`#/jobs/${job.id}`, titleOf(job)), small(describe(job))],
      Status: (job) => [badge(job.status), job.error && small(job.error.code)],
      Progress: (job) => h("div", { class: "progress" }, progress(job)),
      "Submitted*": (job) => h("time", { dateTime: job.created_at }, moment(job.created_at)),
      " *": (job) => row(actions(job, refresh, forget(job))),
    });
    return [jobs, pager("jobs", query, next)];
  }

  return start();
}
