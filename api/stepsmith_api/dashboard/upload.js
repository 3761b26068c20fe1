// The form that uploads a dataset.

import { card, code, h, notice, region, row, small } from "./dom.js";
import { asQuery, askedFor, optionFields } from "./table-options.js";

const READINGS = {
  merge: ["Merge them", "Folders with the same name are one class, such as day0/cat and day1/cat."],
  separate: ["Keep them separate", "Every folder is a class of its own, such as Greek/character01 and Latin/character01."],
};

const withCode = (message) => message.split(/`([\w-]+)`/).map((part, n) => (n % 2 ? code(part) : part));

export function uploadCard(signal) {
  let file, status, isBusy = false, typed = {}, asked = [], showsOptions = false;

  const { element, redraw } = region(() => {
    const onchange = ({ target }) => {
      const [chosen] = target.files;
      if (!chosen) return;
      // The options of one table could make another be misread. A mended file keeps them.
      if (file && file.name !== chosen.name) [typed, asked] = [{}, []];
      file = chosen;
      report(null);
    };
    const onsubmit = (event) => {
      event.preventDefault();
      send();
    };
    // A browser reports no change if the same file is chosen again, though it may have been mended.
    const onclick = ({ target }) => (target.value = "");
    const onType = (name, text) => {
      typed[name] = text;
      redraw();
    };
    const options = h(
      "details",
      { open: showsOptions, ontoggle: ({ target }) => (showsOptions = target.open) },
      h("summary", {}, "Options for reading a table"),
      optionFields(typed, asked, onType),
      asked.length > 0 && h("button", { class: "primary", disabled: isBusy }, "Upload again"),
    );
    return card(
      "Upload your own",
      h(
        "form",
        { class: "upload", onsubmit },
        row(
          h("input", { type: "file", required: true, disabled: isBusy, "aria-label": "Table or archive", onclick, onchange }),
          h("button", { class: "primary", disabled: isBusy }, "Upload"),
        ),
        small("A table is a CSV, TSV or Parquet file, or an npz of named arrays."),
        small("Images are a zip or tar with one folder for each class, or an npz of ", code("images"), " and ", code("labels"), "."),
        h("div", { role: "status" }, status),
        options,
      ),
    );
  });

  function report(latest, isStillBusy = false) {
    [status, isBusy] = [latest, isStillBusy];
    redraw();
  }

  function send(...options) {
    const request = new XMLHttpRequest(); // fetch reports no progress
    const showBar = (value, text) => report(row(h("progress", { max: file.size || 1, value }), small(text)), true);
    const name = file.name.slice(0, 200);
    request.open("POST", `/datasets?${new URLSearchParams([["name", name], ...asQuery(typed), ...options])}`);
    request.responseType = "json";
    request.upload.onprogress = ({ loaded }) => showBar(loaded, "Sending …");
    request.upload.onload = () => showBar(null, "Reading the file …");
    request.onloadend = () => {
      if (request.status !== 201) report(refusal(request.response));
      else if (!signal.aborted) location.hash = `#/datasets/${request.response.id}`;
    };
    showBar(0, "Sending …");
    request.send(file);
  }

  function refusal(problem) {
    asked = askedFor(problem);
    showsOptions ||= asked.length > 0;
    if (problem?.code !== "ambiguous_layout") return notice(asked.length ? "queued" : "bad", withCode(problem?.detail ?? "The upload was cut off."));
    const offer = ([folders, [label, meaning]]) =>
      h("div", { class: "row offer" }, h("button", { type: "button", onclick: () => send(["folders", folders]) }, label), small(meaning));
    return [notice("queued", problem.detail), Object.entries(READINGS).map(offer)];
  }

  return element;
}
