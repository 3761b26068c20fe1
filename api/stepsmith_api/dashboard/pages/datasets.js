import { card, code, fill, folded, h, link, notice, pager, row, small, table } from "../dom.js";
import { count, moment } from "../format.js";
import { action, titleOf } from "../job-parts.js";
import { call } from "../server.js";

const MOST_SKIPPED_SHOWN = 500;

export async function datasetsPage(view, { query }) {
  const { items, next } = await call(`/datasets?${query}`);
  const list = table(items, {
    Dataset: (dataset) => link(`#/datasets/${dataset.id}`, titleOf(dataset)),
    Classes: (dataset) => count(dataset.classes),
    Images: (dataset) => count(dataset.examples),
    "Uploaded*": (dataset) => (dataset.built_in ? "built in" : moment(dataset.created_at)),
  });
  fill(view, h("h1", {}, "Datasets"), uploadCard(), card(null, list, pager("datasets", query, next)));
}

function uploadCard() {
  const file = h("input", { type: "file", required: true, "aria-label": "Archive" });
  const button = h("button", { class: "primary" }, "Upload"), state = h("div", { role: "status" });

  function onsubmit(event) {
    event.preventDefault();
    const [archive] = file.files, request = new XMLHttpRequest(); // fetch reports no progress
    const bar = h("progress", { max: archive.size, value: 0 }), doing = small("Sending …");
    const fail = (cause) => fill(state, notice("bad", cause));
    fill(state, row(bar, doing));
    button.disabled = true;
    request.open("POST", `/datasets?name=${encodeURIComponent(archive.name.slice(0, 200))}`);
    request.responseType = "json";
    request.upload.onprogress = ({ loaded }) => (bar.value = loaded);
    request.upload.onload = () => {
      bar.removeAttribute("value");
      doing.textContent = "Reading the images …";
    };
    request.onloadend = () => {
      button.disabled = false;
      if (request.status !== 201) fail(request.response?.detail ?? "The upload was cut off.");
      else if (state.isConnected) location.hash = `#/datasets/${request.response.id}`;
    };
    request.send(archive);
  }

  const forms = ["A zip or tar with one folder of images for each class, or an npz of ", code("images"), " and ", code("labels"), "."];
  return card("Upload your own", h("form", { class: "row", onsubmit }, file, button), small(forms), state);
}

export async function datasetPage(view, { id }) {
  const path = `/datasets/${id}`, dataset = await call(path);
  const { height, width, channels } = dataset.preprocessing;
  const samples = h("div", { class: "samples" });
  const parts = table(Object.entries(dataset.splits), {
    Part: ([part]) => part,
    Classes: ([, facts]) => count(facts.classes),
    Images: ([, facts]) => count(facts.examples),
    "Smallest class": ([, facts]) => `${facts.smallest_class} (${facts.smallest_class_examples})`,
  });
  fill(
    view,
    row(
      h("h1", {}, titleOf(dataset)),
      !dataset.built_in && action("Delete", path, "DELETE", () => (location.hash = "#/datasets"), "Delete this dataset?"),
      h("a", { class: "button primary", href: `#/new?dataset=${id}` }, "Train on it"),
    ),
    small(code(id), ` · ${count(dataset.examples)} images of ${count(dataset.classes)} classes · a network sees ${width}×${height}, in ${channels === 1 ? "grey" : "colour"}`),
    card("Split", parts, small(dataset.unseen_classes ? "The test classes are never trained on." : "The parts share classes, so a result is about other examples of these classes.")),
    !dataset.built_in && [card("Samples", samples), skippedFiles(dataset.skipped)],
  );
  if (dataset.built_in) return;
  const sample = ({ image, label, part }) =>
    h("figure", {}, h("img", { src: image, alt: label }), h("figcaption", {}, label, small(part)));
  fill(samples, (await call(`${path}/samples`)).items.map(sample));
}

function skippedFiles(skipped) {
  if (!skipped.length) return card(null, "No file was skipped.");
  const list = table(skipped.slice(0, MOST_SKIPPED_SHOWN), { File: (each) => each.path, Reason: (each) => each.reason });
  const rest = skipped.length > MOST_SKIPPED_SHOWN && small(`These are the first ${MOST_SKIPPED_SHOWN}; the API lists all.`);
  return Object.assign(folded(`Skipped files: ${count(skipped.length)}`, list, rest), { open: true });
}
