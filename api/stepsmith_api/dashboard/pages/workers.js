import { card, code, drawer, empty, fill, h, link, small, table } from "../dom.js";
import { moment } from "../format.js";
import { call, keepFresh } from "../server.js";

export async function workersPage(view, { signal }) {
  const list = card();
  const draw = drawer(list, ({ items }) => {
    if (!items.length) return empty("No worker is alive", "Jobs wait until one is. Start ", code("stepsmith worker"));
    return table(items, {
      Worker: (worker) => [worker.host, small(`${worker.id} · process ${worker.pid}`)],
      Device: (worker) => [worker.gpu ? `GPU ${worker.gpu}` : "CPU", small(`threads: ${worker.threads}`)],
      Job: ({ job_id }) => (job_id ? link(`#/jobs/${job_id}`, job_id) : "idle"),
      "Task families*": (worker) => worker.families.join(", ") || "built-in only",
      "Since*": (worker) => moment(worker.started_at),
    });
  });
  fill(view, h("h1", {}, "Workers"), list);
  await keepFresh(signal, async () => draw(await call("/workers")));
}
