// What the list of jobs and a job's own page both show.

import { facts, h, small } from "./dom.js";
import { count, duration, hasEnded, plain } from "./format.js";
import { attempt, call } from "./server.js";

export const titleOf = (job) => job.name || job.id;

const sweptValues = (job) =>
  Object.entries(job.sweep_values ?? {}).map(([path, value]) => `${path} ${plain(value)}`).join(", ");

export function describeTask(task) {
  const data = task.dataset ?? task.family ?? task.datasets?.join(", ");
  const columns = task.target && [task.target, task.group].filter(Boolean).join(" by ");
  const episode = task.ways ? `${task.ways}-way ${task.shots}-shot` : columns && task.shots && `${task.shots}-shot`;
  return [task.kind, data, columns, episode].filter(Boolean).join(" · ");
}

export const modelOf = ({ task, model }) => task.kind === "few_shot" && (model.name ?? model.kind);

export const describe = (job) =>
  [describeTask(job.spec.task), modelOf(job.spec), job.spec.method.kind, sweptValues(job)].filter(Boolean).join(" · ");

/** A bar for any features, then for the training, and then for the evaluation. */
export function progress(job) {
  const [share, text] = shareDone(job);
  return [h("progress", { max: 1, value: share, "aria-label": text }), small(facts(text, activity(job)))];
}

function shareDone(job) {
  const inPercent = (label, share) => [share ?? 0, `${label} ${Math.floor(100 * share)}%`];
  if (job.phase === "computing_features") return inPercent("computing features", job.features_progress);
  const isEvaluating = job.status !== "succeeded" && (job.phase === "evaluating" || job.evaluation_progress != null);
  if (isEvaluating) return inPercent("evaluation", job.evaluation_progress);
  const total = job.spec.outer.steps;
  return [total ? job.step / total : Number(job.status === "succeeded"), `step ${count(job.step)} of ${count(total)}`];
}

function activity(job) {
  if (job.cancel_requested) return "stopping";
  if (job.waiting_for) return `waits for ${job.waiting_for}`;
  if (job.phase === "starting") return "starting";
  return job.seconds_left == null ? null : `${duration(job.seconds_left)} left`;
}

/** Its key keeps a button from turning into another while it is pressed or has the focus. */
export function action(label, path, method, afterwards, question) {
  const onclick = attempt(async () => {
    if (question && !confirm(question)) return;
    await call(path, { method });
    await afterwards();
  });
  return h("button", { key: label, onclick }, label);
}

/** Training is deterministic, so a job that diverged would do so again from its checkpoint. */
const hasDiverged = (job) => job.error?.code === "diverged";
export const canResume = (job) => ["failed", "cancelled"].includes(job.status) && !hasDiverged(job);

export function actions(job, onChange, onDelete) {
  const path = `/jobs/${job.id}`;
  const question = `Delete ${titleOf(job)}, with its curves and weights?`;
  const again = { key: "again", class: hasDiverged(job) ? "button primary" : "button", href: `#/new?from=${job.id}` };
  return [
    !hasEnded(job) && action("Cancel", `${path}/cancel`, "POST", onChange),
    canResume(job) && action("Resume", `${path}/resume`, "POST", onChange),
    h("a", again, "Run again with changes"),
    hasEnded(job) && action("Delete", path, "DELETE", onDelete, question),
  ];
}
