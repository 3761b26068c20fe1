// The form for a job or a sweep. It edits the spec as the user would write it, in a draft.

import { card, folded, h, row, small } from "../dom.js";
import { Checker } from "../form/checker.js";
import { Draft } from "../form/draft.js";
import { fieldOf, fieldsets, inputId, shownFields } from "../form/fields.js";
import { flattened } from "../format.js";
import { call, post } from "../server.js";

const FIRST_EXAMPLE = "stores-table";

export const defaultJobOn = ({ id, kind }) => ({ task: { kind: kind === "table" ? "table" : "few_shot", dataset: id } });
const randomKey = () => crypto.getRandomValues(new Uint32Array(4)).join("-");

export async function newJobPage(view, { query }) {
  const lists = ["/examples", "/datasets?limit=500", "/models?limit=500"].map(async (path) => (await call(path)).items);
  const [examples, datasets, models] = await Promise.all(lists);
  const own = await ownStart(query, examples, datasets);
  if (view.signal.aborted) return;
  const starts = [...(own ? [own] : []), ...examples.map(({ name, spec }) => ({ name, label: name, spec }))];
  const { draft, save } = draftOfThisVisit(() => {
    const first = new Draft();
    first.startFrom(own ?? starts.find(({ name }) => name === FIRST_EXAMPLE));
    first.setSweep(query.has("sweep"));
    if (first.isSweep) first.sweepOver({ path: "seed" }, "0, 1, 2");
    return first;
  });
  const checker = new Checker(view.signal, draw);
  let key = randomKey(), refusal, focusedPath;

  const edit = (change) => ({ target }) => {
    change(target);
    [key, refusal] = [randomKey(), null];
    save();
    checker.check(draft);
    draw();
  };

  /** The draft's mistakes. They are the submission's, if that was refused, or else the last check's. */
  function errors() {
    if (draft.json?.error) return [{ field: "", message: draft.json.error }];
    return refusal ?? checker.errors;
  }

  async function onsubmit(event) {
    event.preventDefault();
    if (!draft.json?.error) {
      const list = draft.isSweep ? "sweeps" : "jobs", sent = key;
      try {
        const { id } = await post(`/${list}`, draft.request, { "Idempotency-Key": sent });
        if (!view.signal.aborted) location.hash = `#/${list}/${id}`;
        return;
      } catch (error) {
        if (sent !== key) return;
        refusal = error.problem?.errors?.length ? error.problem.errors : [{ field: "", message: error.message }];
      }
    }
    draw();
    view.element.querySelector("[aria-invalid=true]")?.focus();
  }

  function draw() {
    const fields = shownFields(checker.fields, draft, focusedPath), problems = errors();
    const onFocusIn = ({ target }) => (focusedPath = target.name);
    const json = h("textarea", {
      rows: 14,
      spellcheck: false,
      "aria-label": "The spec as JSON",
      "aria-invalid": Boolean(draft.json?.error),
      value: draft.json?.text ?? JSON.stringify(draft.spec, null, 2),
      oninput: edit((target) => draft.loadJson(target.value)),
    });
    view.show(
      h("h1", {}, draft.isSweep ? "New sweep" : "New job"),
      h(
        "form",
        { class: "stack spec", "aria-busy": checker.isPending, onsubmit, onFocusIn },
        beginning(draft, starts, edit),
        fieldsets(fields, { draft, errors: problems, datasets, models, edit }),
        folded("As JSON", draft.isSweep && small("The fields that all the sweep's jobs share."), json),
        submitBar(draft, checker, problems, fields),
      ),
    );
  }

  checker.check(draft, 0);
  draw();
}

/** The earlier job, dataset or model that the address names. A dataset that is too old for `datasets` is added. */
async function ownStart(query, examples, datasets) {
  if (query.has("dataset")) {
    const dataset = await call(`/datasets/${encodeURIComponent(query.get("dataset"))}`);
    if (!datasets.some(({ id }) => id === dataset.id)) datasets.push(dataset);
    // A built-in table's example knows its target and its group.
    const example = dataset.kind === "table" && examples.find(({ spec }) => spec.task.dataset === dataset.id);
    return { name: "", label: "your dataset", spec: example ? { task: example.spec.task } : defaultJobOn(dataset) };
  }
  if (query.has("model")) {
    const spec = { task: { kind: query.get("kind") ?? "table" }, model: { kind: "keras", id: query.get("model") } };
    return { name: "", label: "your model", spec };
  }
  if (!query.has("from")) return null;
  const { spec } = await call(`/jobs/${encodeURIComponent(query.get("from"))}`);
  // It repeats a horizon, and would have to be changed with it.
  if ("horizon" in spec.task) delete spec.method.inner_steps;
  return { name: "", label: "the earlier job", spec, modelDefaults: spec.task.kind === "few_shot" ? await modelDefaults(spec) : {} };
}

/** By path, the defaults that go with a few-shot job's episodes, model and method. Another model has others. */
async function modelDefaults({ task: { kind, dataset, split, ways, shots, queries }, model, method }) {
  const chosen = { task: { kind, dataset, split, ways, shots, queries }, model: { kind: model.kind }, method: { kind: method.kind } };
  const { spec } = await post("/specs/check", chosen).catch(() => ({ spec: {} })); // The form's own check names the cause.
  const given = flattened(chosen);
  return Object.fromEntries(Object.entries(flattened(spec)).filter(([path]) => !(path in given)));
}

/** A draft belongs to its entry in the browser's history, so Back and a reload find it again. */
function draftOfThisVisit(makeFirst) {
  const name = history.state?.draft ?? `draft ${randomKey()}`, saved = JSON.parse(sessionStorage.getItem(name));
  const draft = saved ? new Draft(saved) : makeFirst();
  function save() {
    if (history.state?.draft !== name) history.replaceState({ draft: name }, "");
    sessionStorage.setItem(name, JSON.stringify(draft));
  }
  return { draft, save };
}

function beginning(draft, starts, edit) {
  const start = h(
    "select",
    { value: draft.origin, onchange: edit((target) => draft.startFrom(starts[target.selectedIndex])) },
    starts.map(({ name, label, spec }) => h("option", { value: name, title: spec.name }, label)),
  );
  const isSweep = h("input", { type: "checkbox", checked: draft.isSweep, onchange: edit((target) => draft.setSweep(target.checked)) });
  return card(
    null,
    row(h("label", { class: "grow" }, "Start from", start), h("label", {}, isSweep, "Sweep over several values")),
    small(
      "An empty field takes the default that it shows.",
      draft.isSweep && " Tick “sweep” at a field and list its values, with commas between. Each combination becomes a job.",
    ),
  );
}

/** It stays in view, so that Submit and what stands in its way are always seen together. */
function submitBar(draft, { jobs, isPending, failure }, errors, fields) {
  const line = (error) => {
    const field = fieldOf(error, fields), onclick = () => document.getElementById(inputId(field.path)).focus();
    const name = field ? h("button", { type: "button", class: "quiet", onclick }, error.field) : error.field;
    return h("div", { class: "bad" }, name, name && ": ", error.message);
  };
  const unchecked = failure && h("div", { class: "queued" }, `The spec could not be checked, so its defaults are not shown. Trying again … (${failure})`);
  return h(
    "div",
    { class: "card submit" },
    h("div", { role: "alert", class: "grow" }, errors.map(line), unchecked),
    draft.isSweep && jobs > 0 && !isPending && small(`${jobs} ${jobs === 1 ? "job" : "jobs"}`),
    h("button", { class: "primary" }, "Submit"),
  );
}
