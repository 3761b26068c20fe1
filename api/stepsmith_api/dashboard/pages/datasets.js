import { card, code, h, link, notice, pager, row, small, table } from "../dom.js";
import { count, moment } from "../format.js";
import { action, titleOf } from "../job-parts.js";
import { call, post } from "../server.js";
import { uploadCard } from "../upload.js";
import { defaultJobOn } from "./new-job.js";

const MOST_SKIPPED_SHOWN = 500;

export async function datasetsPage(view, { query }) {
  const { items, next } = await call(`/datasets?${query}`);
  const list = table(items, {
    Dataset: (dataset) => link(`#/datasets/${dataset.id}`, titleOf(dataset)),
    Classes: (dataset) => count(dataset.classes),
    Images: (dataset) => count(dataset.examples),
    "Uploaded*": (dataset) => (dataset.built_in ? "built in" : moment(dataset.created_at)),
  });
  view.show(h("h1", {}, "Datasets"), uploadCard(view.signal), card(null, list, pager("datasets", query, next)));
}

export async function datasetPage(view, { id }) {
  const path = `/datasets/${id}`;
  const [dataset, objections] = await Promise.all([call(path), objectionsTo(defaultJobOn(id))]);
  const { height, width, channels } = dataset.preprocessing;
  const parts = table(Object.entries(dataset.splits), {
    Part: ([part]) => part,
    Classes: ([, facts]) => count(facts.classes),
    Images: ([, facts]) => count(facts.examples),
    "Smallest class": ([, facts]) => `${facts.smallest_class} (${facts.smallest_class_examples})`,
  });
  const show = (samples) =>
    view.show(
      row(
        h("h1", {}, titleOf(dataset)),
        !dataset.built_in && action("Delete", path, "DELETE", () => (location.hash = "#/datasets"), "Delete this dataset?"),
        h("a", { class: "button primary", href: `#/new?dataset=${id}` }, "Train on it"),
      ),
      small(code(id), ` · ${count(dataset.examples)} images of ${count(dataset.classes)} classes · a network sees ${width}×${height}, in ${channels === 1 ? "grey" : "colour"}`),
      objections.length > 0 &&
        notice("queued", "A default job on this dataset would be refused.", objections.map(({ field, message }) => small(`${field}: ${message}`))),
      card("Split", parts, small(dataset.unseen_classes ? "Each part has classes of its own." : "The parts hold different images of the same classes.")),
      !dataset.built_in && [card("Samples", h("div", { class: "samples" }, samples.map(sample))), skippedFiles(dataset.skipped)],
    );
  show([]);
  if (!dataset.built_in) show((await call(`${path}/samples`)).items);
}

const objectionsTo = (spec) =>
  post("/specs/check", spec).then(
    () => [],
    (error) => {
      if (!error.problem?.errors?.length) throw error;
      return error.problem.errors;
    },
  );

const sample = ({ image, label, part }) =>
  h("figure", {}, h("img", { src: image, alt: label }), h("figcaption", {}, label, small(part)));

function skippedFiles(skipped) {
  if (!skipped.length) return card(null, "No file was skipped.");
  const list = table(skipped.slice(0, MOST_SKIPPED_SHOWN), { File: (each) => each.path, Reason: (each) => each.reason });
  const rest = skipped.length > MOST_SKIPPED_SHOWN && small(`These are the first ${MOST_SKIPPED_SHOWN}; the API lists all.`);
  return h("details", { class: "card", open: true }, h("summary", {}, `Skipped files: ${count(skipped.length)}`), list, rest);
}
