// The page of a dataset of images.

import { card, code, facts, h, notice, small, table } from "../dom.js";
import { count } from "../format.js";
import { modelOf } from "../job-parts.js";
import { call, post } from "../server.js";
import { defaultJobOn } from "./new-job.js";

const MOST_SKIPPED_SHOWN = 500;

export async function showImages(dataset, show) {
  const { id } = dataset, { spec, objections } = await checked(defaultJobOn(dataset));
  const colour = dataset.preprocessing.channels === 1 ? "grey" : "colour";
  const seen = spec && `by default, ${modelOf(spec)} sees them at ${spec.task.image_size}×${spec.task.image_size}`;
  const parts = table(Object.entries(dataset.splits), {
    Part: ([name]) => name,
    Classes: ([, part]) => count(part.classes),
    Images: ([, part]) => count(part.examples),
    "Smallest class": ([, part]) => `${part.smallest_class} (${part.smallest_class_examples})`,
  });
  const draw = (samples) =>
    show(
      small(facts(code(id), `${count(dataset.examples)} ${colour} images of ${count(dataset.classes)} classes`, seen)),
      objections.length > 0 &&
        notice("queued", "A default job on this dataset would be refused.", objections.map(({ field, message }) => small(`${field}: ${message}`))),
      card("Split", parts, small(dataset.unseen_classes ? "Each part has classes of its own." : "The parts hold different images of the same classes.")),
      !dataset.built_in && [card("Samples", h("div", { class: "samples" }, samples.map(sample))), skippedFiles(dataset.skipped)],
    );
  draw([]);
  if (!dataset.built_in) draw((await call(`/datasets/${id}/samples`)).items);
}

const checked = (given) =>
  post("/specs/check", given).then(
    ({ spec }) => ({ spec, objections: [] }),
    (error) => {
      if (!error.problem?.errors?.length) throw error;
      return { objections: error.problem.errors };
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
