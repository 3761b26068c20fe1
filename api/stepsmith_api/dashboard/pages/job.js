import { curves } from "../curves.js";
import { badge, card, drawer, fill, folded, h, link, notice, preformatted, row, small } from "../dom.js";
import { duration, figure, moment } from "../format.js";
import { actions, describe, progress, titleOf } from "../job-parts.js";
import { attempt, call, keepFresh } from "../server.js";
import { resultCards } from "../verdict.js";

export async function jobPage(view, { id, signal }) {
  const path = `/jobs/${id}`, live = curves(signal);
  const [top, result, use] = [h("div"), h("div", { class: "stack", hidden: true }), card()];
  const [spec, log] = [preformatted(""), preformatted("")];
  const logFold = folded("Log", log);
  const drawTop = drawer(top, (job) => heading(job, refresh));
  const drawUse = drawer(use, (job) => usage(job, path));
  let job;

  async function refreshLog() {
    if (!logFold.open) return;
    const text = (await call(`${path}/logs`)) || "Nothing yet.";
    if (text === log.textContent) return;
    const isAtEnd = log.scrollTop + log.clientHeight >= log.scrollHeight - 8;
    log.textContent = text;
    if (isAtEnd) log.scrollTop = log.scrollHeight;
  }

  async function refresh() {
    job = await call(path);
    drawTop(job);
    const { outer, task } = job.spec;
    drawUse({ id, kind: task.kind, hasWeights: job.has_weights });
    spec.textContent ||= JSON.stringify(job.spec, null, 2);
    live.element.hidden = !outer.steps;
    if (job.status === "succeeded" && result.hidden) {
      fill(result, resultCards(await call(`${path}/result`), signal));
      result.hidden = false;
    }
    await Promise.all([live.follow([job]), refreshLog()]);
  }

  logFold.ontoggle = attempt(refreshLog);
  fill(view, top, result, live.element, use, folded("Spec", spec), logFold);
  await keepFresh(signal, refresh, 1);
  logFold.open = job.status === "failed";
}

function heading(job, refresh) {
  const took = job.finished_at && job.started_at && (new Date(job.finished_at) - new Date(job.started_at)) / 1000;
  const facts = [
    describe(job),
    job.id,
    `submitted ${moment(job.created_at)}`,
    took && `took ${duration(took)}`,
    job.attempt > 1 && `attempt ${job.attempt}`,
    job.steps_per_second && `${figure(job.steps_per_second.toPrecision(3))} steps a second`,
  ];
  return [
    row(h("h1", {}, titleOf(job), " ", badge(job.status)), actions(job, refresh, () => (location.hash = "#/jobs"))),
    small(facts.filter(Boolean).join(" · "), job.sweep_id && [" · ", link(`#/sweeps/${job.sweep_id}`, "its sweep")]),
    job.status !== "succeeded" && row(progress(job)),
    job.error && notice("bad", `Failed (${job.error.code}): ${job.error.message}`),
    job.waiting_for && notice("queued", `No live worker can run this job. It needs ${job.waiting_for}; see `, link("#/workers", "Workers"), "."),
  ];
}

const LINES = {
  few_shot: [
    "# Paths, PIL images or arrays, with any labels.",
    'classifier = learned.adapt(["cat.png", "dog.png"], ["cat", "dog"])',
    'print(classifier.predict(["unknown.png"]))',
  ],
  optimizer: [
    "# total_steps is epochs × batches. In Keras:",
    "model.compile(learned.keras_optimizer(total_steps=1000), loss)",
    "# Or in PyTorch:",
    "optimizer = learned.torch_optimizer(model.parameters(), total_steps=1000)",
  ],
  sinusoid: ["print(learned.evaluate(shots=5).summary)"],
};

function usage({ id, kind, hasWeights }, path) {
  const download = (href, name, text, more = "") => h("a", { class: `button ${more}`, href, download: name }, text);
  const lines = ["import stepsmith", "", `learned = stepsmith.load("${id}.safetensors")`, ...LINES[kind]];
  return [
    row(
      h("h2", {}, "Use this φ"),
      download(`${path}/metrics?format=csv`, `${id}.csv`, "Curves as CSV"),
      hasWeights ? download(`${path}/weights`, `${id}.safetensors`, "Download φ", "primary") : small("φ can be downloaded after the first checkpoint."),
    ),
    preformatted(lines.join("\n")),
  ];
}
