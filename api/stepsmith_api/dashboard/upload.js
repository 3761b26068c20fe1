// The form that uploads a dataset.

import { card, code, h, notice, region, row, small } from "./dom.js";

const READINGS = {
  merge: ["Merge them", "Folders with the same name are one class, such as day0/cat and day1/cat."],
  separate: ["Keep them separate", "Every folder is a class of its own, such as Greek/character01 and Latin/character01."],
};

export function uploadCard(signal) {
  let archive, status, isBusy = false;

  const { element, redraw } = region(() => {
    const onchange = ({ target }) => {
      [archive] = target.files;
      report(null);
    };
    const onsubmit = (event) => {
      event.preventDefault();
      send();
    };
    return card(
      "Upload your own",
      h(
        "form",
        { class: "row", onsubmit },
        h("input", { type: "file", required: true, disabled: isBusy, "aria-label": "Archive", onchange }),
        h("button", { class: "primary", disabled: isBusy }, "Upload"),
      ),
      small("A zip or tar with one folder of images for each class, or an npz of ", code("images"), " and ", code("labels"), "."),
      h("div", { role: "status" }, status),
    );
  });

  function report(latest, isStillBusy = false) {
    [status, isBusy] = [latest, isStillBusy];
    redraw();
  }

  function send(options = {}) {
    const request = new XMLHttpRequest(); // fetch reports no progress
    const showBar = (value, text) => report(row(h("progress", { max: archive.size || 1, value }), small(text)), true);
    const name = archive.name.slice(0, 200);
    request.open("POST", `/datasets?${new URLSearchParams({ name, ...options })}`);
    request.responseType = "json";
    request.upload.onprogress = ({ loaded }) => showBar(loaded, "Sending …");
    request.upload.onload = () => showBar(null, "Reading the images …");
    request.onloadend = () => {
      if (request.status !== 201) report(refusal(request.response));
      else if (!signal.aborted) location.hash = `#/datasets/${request.response.id}`;
    };
    showBar(0, "Sending …");
    request.send(archive);
  }

  function refusal(problem) {
    if (problem?.code !== "ambiguous_layout") return notice("bad", problem?.detail ?? "The upload was cut off.");
    const offer = ([folders, [label, meaning]]) =>
      h("div", { class: "row offer" }, h("button", { onclick: () => send({ folders }) }, label), small(meaning));
    return [notice("queued", problem.detail), Object.entries(READINGS).map(offer)];
  }

  return element;
}
