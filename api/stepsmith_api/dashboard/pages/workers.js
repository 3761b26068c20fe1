import { card, code, empty, h, link, small, table } from "../dom.js";
import { moment } from "../format.js";
import { call } from "../server.js";

export function workersPage(view) {
  const draw = ({ items }) => [h("h1", {}, "Workers"), card(null, list(items))];
  return view.live({ load: () => call("/workers"), draw }).start();
}

function list(workers) {
  if (!workers.length) return empty("No worker is alive", "Jobs wait until one is. Start ", code("stepsmith worker"));
  return table(workers, {
    Worker: (worker) => [worker.host, small(`${worker.id} · process ${worker.pid}`)],
    Device: (worker) => [worker.gpu ? `GPU ${worker.gpu}` : "CPU", small(`threads: ${worker.threads}`)],
    Job: ({ job_id, helps_job_id }) => {
      const id = job_id ?? helps_job_id;
      return id ? [job_id ? "" : "helps ", link(`#/jobs/${id}`, id)] : "idle";
    },
    "Task families*": (worker) => worker.families.join(", ") || "built-in only",
    "Since*": (worker) => moment(worker.started_at),
  });
}
