// What the list of jobs and a job's own page both show.

import { h, small } from "./dom.js";
import { count, duration, hasEnded, plain } from "./format.js";
import { attempt, call } from "./server.js";

export const titleOf = (job) => job.name || job.id;

export const sweptValues = (job) =>
  Object.entries(job.sweep_values ?? {}).map(([path, value]) => `${path} ${plain(value)}`).join(", ");

export function describe(job) {
  const { task, method } = job.spec;
  const data = task.dataset ?? task.family ?? task.datasets?.join(", ");
  const episode = task.ways && `${task.ways}-way ${task.shots}-shot`;
  return [task.kind, data, episode, method.kind, sweptValues(job)].filter(Boolean).join(" · ");
}

export function progress(job) {
  const total = job.spec.outer.steps;
  const steps = `${count(job.step)} of ${count(total)}`;
  const bar = h("progress", { max: total || 1, value: total ? job.step : 1, "aria-label": steps });
  return [bar, small(steps, activity(job) && ` · ${activity(job)}`)];
}

function activity(job) {
  if (job.cancel_requested) return "stopping";
  if (job.waiting_for) return `needs ${job.waiting_for}`;
  if (job.status !== "running") return null;
  if (job.step === job.spec.outer.steps) return "testing φ and the baselines";
  return job.seconds_left == null ? "starting" : `${duration(job.seconds_left)} left`;
}

export function action(label, path, method, afterwards, question) {
  const onclick = attempt(async () => {
    if (question && !confirm(question)) return;
    await call(path, { method });
    await afterwards();
  });
  return h("button", { id: `${method} ${path}`, onclick }, label);
}

export function actions(job, onChange, onDelete) {
  const path = `/jobs/${job.id}`;
  const question = `Delete ${titleOf(job)}, with its curves and weights?`;
  return [
    !hasEnded(job) && action("Cancel", `${path}/cancel`, "POST", onChange),
    ["failed", "cancelled"].includes(job.status) && action("Resume", `${path}/resume`, "POST", onChange),
    h("a", { class: "button", id: `again ${job.id}`, href: `#/new?from=${job.id}` }, "Run again with changes"),
    hasEnded(job) && action("Delete", path, "DELETE", onDelete, question),
  ];
}
