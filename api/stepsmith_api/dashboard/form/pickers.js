// Fields that name a dataset, a model or columns. They offer what the server has.

import { h, small } from "../dom.js";
import { columnType, count } from "../format.js";

const FEATURES = "task.features", NOT_FEATURES = ["task.target", "task.group"];
const DATASET_KINDS = { few_shot: "images", table: "table" };

/** What a field is set to. Of a sweep's values, it is the first. */
const chosen = (draft, path) => draft.entries[path]?.value ?? draft.entries[path]?.values?.[0];
const columnsOf = ({ draft, datasets }) => datasets.find(({ id }) => id === chosen(draft, "task.dataset"))?.columns;

function offered(path, form) {
  const upload = ({ id, name, built_in }) => [id, name && !built_in ? `${name} (${id.slice(0, 6)})` : id];
  const column = (each) => [each.name, `${each.name} (${columnType(each)}, ${count(each.distinct)} different)`];
  const kind = DATASET_KINDS[chosen(form.draft, "task.kind")];
  if (path === "task.dataset") return form.datasets.filter((each) => !kind || each.kind === kind).map(upload);
  if (path === "model.id") return form.models.map(upload);
  if ([...NOT_FEATURES, "task.order"].includes(path)) return columnsOf(form)?.map(column) ?? [];
  return null;
}

/** The menu of a field that names one thing, and otherwise null. */
export function picker({ path, is_required }, properties, form) {
  const { draft, edit } = form, choices = offered(path, form);
  if (!choices) return null;
  const entry = draft.entries[path], value = entry?.value == null ? "" : entry.text;
  const labels = new Map([["", is_required ? "choose one" : "no column"], ...choices]);
  if (!labels.has(value)) labels.set(value, value); // It stays in view beside its error.
  const onchange = edit(({ value: name }) => {
    draft.type({ path, is_text: true }, name);
    const features = draft.entries[FEATURES]?.value;
    if (NOT_FEATURES.includes(path) && Array.isArray(features)) setFeatures(draft, features.filter((each) => each !== name));
  });
  const options = [...labels].map(([key, label]) => h("option", { key, value: key }, label));
  return h("select", { ...properties, class: value ? "" : "unset", value, onchange }, options);
}

const setFeatures = (draft, names) => draft.type({ path: FEATURES }, JSON.stringify(names));

/** A box for each column that can be a feature. They write the field's list, which also shows their order. */
export function featureBoxes(field, form) {
  const { draft, edit } = form, entry = draft.entries[FEATURES], columns = field.path === FEATURES && columnsOf(form);
  if (!columns || entry?.values) return null;
  const listed = entry?.value ?? (field.is_known && field.value), ticked = new Set(Array.isArray(listed) ? listed : []);
  const taken = NOT_FEATURES.map((path) => draft.entries[path]?.value);
  const box = (name) => {
    const onchange = edit(({ checked }) => setFeatures(draft, checked ? [...ticked, name] : [...ticked].filter((each) => each !== name)));
    return h("label", { key: name }, h("input", { type: "checkbox", checked: ticked.has(name), onchange }), name);
  };
  const names = new Set([...columns.map(({ name }) => name).filter((name) => !taken.includes(name)), ...ticked]);
  const button = (label, change) => h("button", { type: "button", class: "quiet", onclick: edit(change) }, label);
  return [
    h("div", { class: "row boxes", role: "group", "aria-label": "Feature columns" }, [...names].map(box)),
    h(
      "small",
      { class: "row" },
      button("Untick all", () => setFeatures(draft, [])),
      entry && button("Use the default", () => draft.type(field, "")),
    ),
    !ticked.size && small("While none is ticked, the default applies."),
  ];
}
