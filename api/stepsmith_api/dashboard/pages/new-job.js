// The form edits the spec as the user would write it. The server fills in the rest, as placeholders.

import { card, fill, folded, h, notice, row, small } from "../dom.js";
import { flattened, plain } from "../format.js";
import { Refusal, attempt, call, post } from "../server.js";

export async function newJobPage(view, { query, signal }) {
  const from = query.get("from");
  const [examples, datasets, earlier] = await Promise.all([
    call("/examples"),
    call("/datasets?limit=500"),
    from && call(`/jobs/${encodeURIComponent(from)}`),
  ]);
  const exampleNamed = (name) => structuredClone(examples.items.find((each) => each.name === name).spec);
  const first = firstSpec(earlier, query.get("dataset")) ?? exampleNamed("digits-few-shot");
  let spec = structuredClone(first), fields = [], isStale = true, latestCheck = 0, key;

  const sections = h("div"), general = h("div", { role: "alert" });
  const json = h("textarea", { rows: 14, spellcheck: false, "aria-label": "The spec as JSON" });
  const start = h(
    "select",
    { onchange: attempt(() => replace(start.value ? exampleNamed(start.value) : structuredClone(first))) },
    h("option", { value: "" }, earlier ? "the earlier job" : "your dataset"),
    examples.items.map(({ name, spec }) => h("option", { value: name, title: spec.name }, name)),
  );
  if (!earlier && !query.has("dataset")) [start.value, start.options[0].hidden] = ["digits-few-shot", true];
  const known = h("datalist", { id: "datasets" }, datasets.items.map(({ id, name }) => h("option", { value: id }, name)));

  function replace(changed) {
    [spec, isStale] = [changed, true];
    return check();
  }

  async function check() {
    const number = ++latestCheck;
    key = crypto.getRandomValues(new Uint32Array(4)).join("-");
    json.value = JSON.stringify(spec, null, 2);
    const outcome = await post("/specs/check", spec).catch((error) => {
      if (!(error instanceof Refusal && error.errors.length)) throw error;
      return error;
    });
    if (number !== latestCheck || signal.aborted) return;
    // A refused spec names no fields. The last ones then stay, so that the mistake can be undone.
    const wanted = outcome.fields ?? fields;
    if (isStale || String(wanted.map(pathOf)) !== String(fields.map(pathOf))) {
      fill(sections, fieldsets(wanted, flattened(spec), onEdit));
    }
    [fields, isStale] = [wanted, false];
    for (const { path, value } of outcome.fields ?? []) showDefault(path, value);
    showErrors(outcome.errors ?? [], fields, general);
  }

  const onEdit = (field) => attempt(({ target }) => {
    setField(spec, field.path, target.value === "" ? undefined : parsed(target.value, field));
    return field.path.endsWith(".kind") ? replace(spec) : check();
  });

  json.onchange = attempt(async () => {
    try {
      spec = JSON.parse(json.value);
    } catch (error) {
      return fill(general, notice("bad", `The JSON cannot be read: ${error.message}`));
    }
    await replace(spec);
  });

  const onsubmit = attempt(async (event) => {
    event.preventDefault();
    try {
      JSON.parse(json.value); // or the last spec that could be read would be sent
      location.hash = `#/jobs/${(await post("/jobs", spec, { "Idempotency-Key": key })).id}`;
    } catch (error) {
      if (!error.errors?.length) throw error;
      showErrors(error.errors, fields, general);
      view.querySelector("[aria-invalid=true]")?.focus();
    }
  });

  const submit = () => h("button", { class: "primary" }, "Submit");
  const top = card(null, row(h("label", { class: "grow" }, "Start from", start), submit()), small("An empty field takes the default that it shows."), general);
  const asJson = folded("As JSON", json);
  fill(view, h("h1", {}, "New job"), h("form", { class: "stack", onsubmit }, top, sections, asJson, submit(), known));
  await check();
  asJson.open = !fields.length;
}

const pathOf = (field) => field.path;
const inputOf = (path) => document.getElementById(`field ${path}`);

function firstSpec(earlier, dataset) {
  if (!earlier) return dataset && { task: { kind: "few_shot", dataset } } || null;
  // For an optimizer it repeats the horizon, and would have to be changed with it.
  if (earlier.spec.task.kind === "optimizer") delete earlier.spec.method.inner_steps;
  return earlier.spec;
}

function parsed(text, { is_text }) {
  try {
    return is_text ? text : JSON.parse(text);
  } catch {
    return text;
  }
}

/** Undefined removes the field. Another kind of a section has other fields, so those go. */
function setField(spec, path, value) {
  const names = path.split("."), last = names.pop();
  const section = names.reduce((parent, name) => (parent[name] ??= {}), spec);
  if (last === "kind") for (const name of Object.keys(section)) delete section[name];
  if (path === "outer.optimizer") delete section.settings;
  if (path === "task.kind") {
    for (const name of ["model", "method", "estimator", "outer", "evaluation"]) delete spec[name];
    if (value === "few_shot") section.dataset = "digits";
  }
  if (value === undefined) delete section[last];
  else section[last] = value;
}

function fieldsets(fields, given, onEdit) {
  const sectionOf = ({ path }) => (path.includes(".") ? path.split(".")[0] : "job");
  return [...new Set(fields.map(sectionOf))].map((section) =>
    h(
      "fieldset",
      { class: "card" },
      h("legend", {}, section),
      fields.filter((field) => sectionOf(field) === section).map((field) => control(field, given[field.path], onEdit(field))),
    ),
  );
}

function control({ path, help, choices }, given, onchange) {
  const id = `field ${path}`, value = given == null ? "" : plain(given);
  const properties = { id, value, onchange, "aria-describedby": `error-of-${path}` };
  const input = choices
    ? h("select", properties, h("option", { value: "" }), choices.map((each) => h("option", {}, plain(each))))
    : h("input", { ...properties, spellcheck: false, autocomplete: "off" });
  if (path === "task.dataset") input.setAttribute("list", "datasets");
  const label = h("label", { htmlFor: id }, path.replace(/^\w+\./, ""));
  const error = h("small", { class: "bad", id: `error-of-${path}` });
  return h("div", { class: "field" }, label, input, error, small(help.replaceAll("`", "")));
}

function showDefault(path, value) {
  const input = inputOf(path);
  if (!input.options) input.placeholder = input.value ? "" : plain(value);
  else input.options[0].textContent = input.value ? "the default" : `${plain(value)} (default)`;
}

function showErrors(errors, fields, general) {
  const isAt = (path) => (error) => `${error.field}.`.startsWith(`${path}.`);
  for (const { path } of fields) {
    const own = errors.filter(isAt(path));
    inputOf(path).ariaInvalid = own.length > 0;
    document.getElementById(`error-of-${path}`).textContent = own.map((error) => error.message).join("; ");
  }
  fill(general, errors.map(({ field, message }) => notice("bad", `${field}: ${message}`)));
}
