// The router. A page is an async function of where to draw, and of the address.

import { comparePage } from "./pages/compare.js";
import { datasetPage, datasetsPage } from "./pages/datasets.js";
import { jobPage } from "./pages/job.js";
import { jobsPage } from "./pages/jobs.js";
import { modelsPage } from "./pages/models.js";
import { newJobPage } from "./pages/new-job.js";
import { sweepPage, sweepsPage } from "./pages/sweeps.js";
import { workersPage } from "./pages/workers.js";
import { showTrouble } from "./server.js";
import { View } from "./view.js";

const LISTS = { jobs: jobsPage, sweeps: sweepsPage, datasets: datasetsPage, models: modelsPage, workers: workersPage };
const PAGES = new Map(Object.entries({ ...LISTS, new: newJobPage, compare: comparePage }));
const ITEMS = new Map(Object.entries({ jobs: jobPage, sweeps: sweepPage, datasets: datasetPage }));
const main = document.querySelector("main");
let current;

async function route() {
  current?.close();
  const view = (current = new View(route));
  const [path, query] = location.hash.replace(/^#\/?/, "").split("?");
  const [section, id] = (path || "jobs").split("/");
  const page = /^\w*$/.test(id ?? "") && (id ? ITEMS : PAGES).get(section);
  showTrouble("");
  main.replaceChildren(view.element);
  for (const entry of document.querySelectorAll("nav a")) {
    entry.ariaCurrent = entry.hash === `#/${section}` ? "page" : null;
  }
  try {
    if (!page) throw new Error("There is no such page.");
    await page(view, { id, query: new URLSearchParams(query) });
  } catch (error) {
    view.fail(error);
  }
}

addEventListener("hashchange", () => {
  main.focus();
  scrollTo(0, 0);
  route();
});
// A page that the browser kept whole would show its data even after signing out.
addEventListener("pageshow", ({ persisted }) => persisted && location.reload());
document.getElementById("sign-out").hidden = !document.cookie.includes("stepsmith_signed_in=");
route();
