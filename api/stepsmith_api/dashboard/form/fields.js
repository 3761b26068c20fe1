// The form's fields, drawn from the draft and the server's descriptions.

import { h, small } from "../dom.js";
import { plain } from "../format.js";
import { isWithin } from "./draft.js";
import { featureBoxes, picker } from "./pickers.js";

export const inputId = (path) => `field ${path}`;
const sectionOf = ({ path }) => (path.includes(".") ? path.split(".")[0] : "job");

/**
 * The fields that the server describes, and one for every other entry, so that none is sent unseen.
 * The field that is being typed in stays too, whatever an answer says, until the focus leaves it.
 */
export function shownFields(described, draft, focusedPath) {
  const paths = new Set([...Object.keys(draft.entries), ...(focusedPath ? [focusedPath] : [])]);
  const others = [...paths].filter((path) => !described.some((field) => field.path === path));
  return [...described, ...others.map((path) => ({ path, help: "", decides: [], is_text: false }))];
}

/** The field that an error is about, if any. That of a whole section stands at its kind. */
export function fieldOf(error, fields) {
  const where = error.field.replace(/^values\./, ""); // as a sweep names its own fields
  return fields.find(({ path }) => isWithin(where, path) || path === `${where}.kind`);
}

/** `edit(change)` is an event handler that lets `change(target)` alter the draft. */
export function fieldsets(fields, form) {
  return [...Map.groupBy(fields, sectionOf)].map(([section, own]) =>
    h("fieldset", { key: section, class: "card" }, h("legend", {}, section), own.map((field) => labelled(field, fields, form))),
  );
}

function labelled(field, fields, form) {
  const { draft, errors, edit } = form, { path } = field, entry = draft.entries[path];
  const fallback = field.is_known && !entry ? plain(field.value) : null;
  const messages = errors.filter((error) => fieldOf(error, fields) === field).map((error) => error.message);
  const shared = { id: inputId(path), name: path, "aria-invalid": messages.length > 0, "aria-describedby": `error-of-${path}` };
  const picking = !entry?.values && picker(field, shared, form), boxes = featureBoxes(field, form);
  const input = field.choices && !entry?.values
    ? menu(field, entry, fallback, shared, edit((target) => draft.choose(field, target.value, fallback)))
    : h("input", {
        ...shared,
        value: entry?.text ?? "",
        placeholder: entry?.values ? (field.choices?.map(plain).join(", ") ?? "values, with commas between") : (fallback ?? ""),
        spellcheck: false,
        autocomplete: "off",
        oninput: edit((target) => draft.type(field, target.value)),
      });
  const sweeping = h("input", {
    type: "checkbox",
    "aria-label": `Sweep ${path}`,
    checked: Boolean(entry?.values),
    onchange: edit((target) => draft.sweepOver(field, target.checked ? firstOfSeveral(entry, fallback) : null)),
  });
  return h(
    "div",
    { key: path, class: entry?.values ? "field swept" : boxes ? "field whole" : "field" },
    h(
      "div",
      { class: "caption" },
      h("label", { htmlFor: shared.id }, path.replace(/^[^.]*\./, "")),
      draft.isSweep && path !== "name" && h("label", { class: "soft" }, sweeping, "sweep"),
    ),
    picking || input,
    boxes,
    h("small", { class: "bad", id: `error-of-${path}` }, messages.join("; ")),
    small(field.help.replaceAll("`", "")),
  );
}

/** Commas divide a sweep's values, so a name that holds one is quoted. */
function firstOfSeveral(entry, fallback) {
  const needsQuotes = typeof entry?.value === "string" && /[,"[\]{}]/.test(entry.value);
  return needsQuotes ? JSON.stringify(entry.value) : (entry?.text ?? fallback ?? "");
}

function menu({ choices }, entry, fallback, properties, onchange) {
  const value = entry?.text ?? "", texts = [...new Set(["", ...choices.map(plain), value])];
  const caption = (text) => text || (fallback === null ? "the default" : `${fallback} (default)`);
  const options = texts.map((text) => h("option", { key: text, value: text }, caption(text)));
  return h("select", { ...properties, class: entry ? "" : "unset", value, onchange }, options);
}
