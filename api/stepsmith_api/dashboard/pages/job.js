import { curves } from "../curves.js";
import { badge, card, facts, folded, h, link, notice, preformatted, region, row, small } from "../dom.js";
import { count, duration, figure, hasEnded, moment } from "../format.js";
import { actions, describe, progress, titleOf } from "../job-parts.js";
import { attempt, call } from "../server.js";
import { resultCards } from "../verdict.js";

export function jobPage(view, { id }) {
  const path = `/jobs/${id}`, live = curves(view.signal);
  let result, log, kinds;

  async function load() {
    const job = await call(path);
    if (job.status === "succeeded") result ??= resultCards(await call(`${path}/result`), job.spec.task.dataset, view.signal);
    kinds ??= (await call("/kinds")).items;
    log ??= logFold(path, job.status === "failed");
    return job;
  }

  const draw = (job) => [
    h("div", {}, heading(job, refresh)),
    result,
    job.spec.outer.steps > 0 && live.element,
    card(null, usage(job, path, kinds)),
    folded("Spec", preformatted(JSON.stringify(job.spec, null, 2))),
    log.element,
  ];
  const after = (job) => Promise.all([live.follow([job]), log.refresh()]);
  const { start, refresh } = view.live({ load, draw, after, gone: "This job has been deleted.", seconds: 1 });
  return start();
}

function heading(job, refresh) {
  const about = facts(
    describe(job),
    job.id,
    `submitted ${moment(job.created_at)}`,
    job.run_seconds > 0 && `${hasEnded(job) ? "took" : "has run for"} ${duration(job.run_seconds)}`,
    job.attempt > 1 && `attempt ${job.attempt}`,
    job.spec.priority !== 0 && `priority ${job.spec.priority}`,
    job.helper_ids.length > 0 && link("#/workers", `on ${job.helper_ids.length + 1} workers`),
    job.phase === "training" && job.steps_per_second > 0 && `${figure(job.steps_per_second.toPrecision(3))} steps a second`,
    job.sweep_id && link(`#/sweeps/${job.sweep_id}`, "its sweep"),
  );
  return [
    row(h("h1", {}, titleOf(job), " ", badge(job.status)), actions(job, refresh, () => (location.hash = "#/jobs"))),
    small(about),
    job.status !== "succeeded" && row(progress(job), job.waiting_for && small(link("#/workers", "See the workers"))),
    job.error && notice("bad", `Failed (${job.error.code}): ${job.error.message}`),
  ];
}

/** The log is read only while it is open. It follows its end, unless the reader has scrolled up. */
function logFold(path, startsOpen) {
  let isOpen = startsOpen, text = "", isAtEnd = true;
  const onscroll = ({ target }) => (isAtEnd = target.scrollTop + target.clientHeight >= target.scrollHeight - 8);
  const ontoggle = attempt(({ target }) => {
    isOpen = target.open;
    return refresh();
  });
  const { element, redraw } = region(() => {
    // A new function is called after every drawing, once the new lines are in place.
    const ref = (pre) => pre && isAtEnd && pre.scrollTo({ top: pre.scrollHeight });
    // Each line has its own text node, so a selection outlasts the lines that are added.
    const lines = h("pre", { tabIndex: 0, onscroll, ref }, text.split(/(?<=\n)/));
    return h("details", { class: "card", open: startsOpen, ontoggle }, h("summary", {}, "Log"), lines);
  });

  async function refresh() {
    if (!isOpen) return;
    const latest = (await call(`${path}/logs`)) || "Nothing yet.";
    if (latest === text) return;
    text = latest;
    redraw();
  }

  return { element, refresh };
}

function usage({ id, spec, has_weights, weights_step }, path, kinds) {
  const download = (href, name, text, more = "") => h("a", { class: `button ${more}`, href, download: name }, text);
  const lines = ["import stepsmith", "", `learned = stepsmith.load("${id}.safetensors")`, kinds.find(({ name }) => name === spec.task.kind).usage];
  return [
    row(
      h("h2", {}, "Use this φ"),
      download(`${path}/metrics?format=csv`, `${id}.csv`, "Curves as CSV"),
      has_weights && download(`${path}/weights`, `${id}.safetensors`, "Download φ", "primary"),
    ),
    !has_weights && small("φ can be downloaded after the first checkpoint."),
    weights_step != null && small(`The download holds the φ of step ${count(weights_step)} of ${count(spec.outer.steps)}.`),
    preformatted(lines.join("\n")),
  ];
}
