import { card, h, link, pager, row, table } from "../dom.js";
import { count, moment } from "../format.js";
import { action, titleOf } from "../job-parts.js";
import { call } from "../server.js";
import { uploadCard } from "../upload.js";
import { showImages } from "./images.js";
import { showTable } from "./table.js";

const size = ({ kind, rows, columns, examples, classes }) =>
  kind === "table" ? `${count(rows)} rows, ${count(columns.length)} columns` : `${count(examples)} images, ${count(classes)} classes`;

export async function datasetsPage(view, { query }) {
  const { items, next } = await call(`/datasets?${query}`);
  const list = table(items, {
    Dataset: (dataset) => link(`#/datasets/${dataset.id}`, titleOf(dataset)),
    "Kind*": (dataset) => dataset.kind,
    Size: size,
    "Uploaded*": (dataset) => (dataset.built_in ? "built in" : moment(dataset.created_at)),
  });
  view.show(h("h1", {}, "Datasets"), uploadCard(view.signal), card(null, list, pager("datasets", query, next)));
}

export async function datasetPage(view, { id }) {
  const path = `/datasets/${id}`, dataset = await call(path);
  const heading = row(
    h("h1", {}, titleOf(dataset)),
    !dataset.built_in && action("Delete", path, "DELETE", () => (location.hash = "#/datasets"), "Delete this dataset?"),
    h("a", { class: "button primary", href: `#/new?dataset=${id}` }, "Train on it"),
  );
  await (dataset.kind === "table" ? showTable : showImages)(dataset, (...cards) => view.show(heading, ...cards));
}
