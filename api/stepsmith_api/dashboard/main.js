// The router. A page is an async function of where to draw, and of the address.

import { card, empty, fill, h, link } from "./dom.js";
import { comparePage } from "./pages/compare.js";
import { datasetPage, datasetsPage } from "./pages/datasets.js";
import { jobPage } from "./pages/job.js";
import { jobsPage } from "./pages/jobs.js";
import { newJobPage } from "./pages/new-job.js";
import { sweepPage, sweepsPage } from "./pages/sweeps.js";
import { workersPage } from "./pages/workers.js";
import { showTrouble } from "./server.js";

const LISTS = { jobs: jobsPage, sweeps: sweepsPage, datasets: datasetsPage, workers: workersPage };
const PAGES = new Map(Object.entries({ ...LISTS, new: newJobPage, compare: comparePage }));
const ITEMS = new Map(Object.entries({ jobs: jobPage, sweeps: sweepPage, datasets: datasetPage }));
const main = document.querySelector("main");
let leaving;

async function route() {
  leaving?.abort();
  const { signal } = (leaving = new AbortController());
  const [path, query] = location.hash.replace(/^#\/?/, "").split("?");
  const [section, id] = (path || "jobs").split("/");
  const page = /^\w*$/.test(id ?? "") && (id ? ITEMS : PAGES).get(section);
  const view = h("div", { class: "stack" });
  showTrouble("");
  fill(main, view);
  for (const entry of document.querySelectorAll("nav a")) {
    entry.ariaCurrent = entry.hash === `#/${section}` ? "page" : null;
  }
  try {
    if (!page) throw new Error("There is no such page.");
    await page(view, { id, query: new URLSearchParams(query), signal });
  } catch (error) {
    const again = h("button", { onclick: route }, "Try again");
    fill(view, card(null, empty(error.message, again, " or go to ", link("#/jobs", "the jobs"))));
  }
  if (!signal.aborted) document.title = `${view.querySelector("h1")?.textContent ?? "Error"} · stepsmith`;
}

addEventListener("hashchange", () => {
  main.focus();
  scrollTo(0, 0);
  route();
});
document.getElementById("sign-out").hidden = !document.cookie.includes("stepsmith_signed_in=");
route();
