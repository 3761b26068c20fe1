import { MOST_JOBS, comparison } from "../comparison.js";
import { h, notice } from "../dom.js";
import { call, unlessGone } from "../server.js";

export function comparePage(view, { query }) {
  const ids = [...new Set((query.get("jobs") ?? "").split(","))].filter((id) => /^\w+$/.test(id));
  if (ids.length < 2 || ids.length > MOST_JOBS) throw new Error(`Choose 2 to ${MOST_JOBS} jobs to compare.`);
  const compared = comparison(view.signal), deleted = new Set();

  async function load() {
    const left = ids.filter((id) => !deleted.has(id));
    const jobs = await Promise.all(left.map((id) => unlessGone(call(`/jobs/${id}`))));
    for (const [n, id] of left.entries()) if (!jobs[n]) deleted.add(id);
    return compared.read(jobs.filter(Boolean));
  }

  const draw = (jobs) => [
    h("h1", {}, `${jobs.length} ${jobs.length === 1 ? "job" : "jobs"} compared`),
    deleted.size > 0 && notice("queued", `Deleted, and left out here: ${[...deleted].join(", ")}`),
    jobs.length > 0 && compared.draw(jobs),
  ];
  return view.live({ load, draw, after: compared.followCurves }).start();
}
