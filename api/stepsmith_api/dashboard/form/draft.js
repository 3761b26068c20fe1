// The form's one source of truth. Every field is drawn from the draft, every entry of the draft is
// drawn as a field, and the request is built from the draft alone. No answer of the server changes it.

import { flattened, isSection, plain } from "../format.js";
import { fromJson, valueOf, valuesOf } from "./values.js";

export const isWithin = (path, section) => `${path}.`.startsWith(`${section}.`);

export class Draft {
  /**
   * By path: the `text` on the screen, and the `value` that it stands for, or a sweep's `values`.
   * An entry that `comesWithModel` was only an earlier job's default for its kind of model.
   */
  entries = {};
  /** By a choice such as "method.kind maml": the entries that it had when it was last left. */
  setAside = {};
  isSweep = false;
  /** The name of the example that it started from, or "" for an earlier job or a dataset. */
  origin = null;
  /** The text of the JSON view while that is being edited, and why it cannot be read. */
  json = null;

  /** `saved` is a draft that has been through JSON. */
  constructor(saved) {
    Object.assign(this, saved);
  }

  /** The entries of the start that is left come back when it does. */
  startFrom({ name, spec, modelDefaults = {} }) {
    this.setAside[`start ${this.origin}`] = { ...this.entries };
    this.origin = name;
    const earlier = this.setAside[`start ${name}`];
    if (earlier) {
      [this.entries, this.json] = [{}, null];
      return this.#restore(earlier);
    }
    this.#load(spec);
    for (const [path, value] of Object.entries(modelDefaults)) {
      if (this.entries[path]?.text === plain(value)) this.entries[path].comesWithModel = true;
    }
  }

  /** Replace the entries by those of a spec. What is swept stays, unless the spec sets it. */
  #load(spec) {
    const swept = Object.entries(this.entries).filter(([, entry]) => entry.values);
    [this.entries, this.json] = [Object.fromEntries(swept), null];
    for (const [path, value] of Object.entries(flattened(spec))) {
      // At the top of a spec, null says the same as leaving the field out.
      if (value !== "" && (value !== null || path.includes("."))) this.#put(path, { text: plain(value), value });
    }
  }

  loadJson(text) {
    try {
      const spec = fromJson(text);
      if (!isSection(spec)) throw new Error("it should be an object");
      this.#load(spec);
      this.json = { text };
    } catch (error) {
      this.json = { text, error: `The JSON cannot be read: ${error.message}` };
    }
  }

  type({ path, is_text }, text) {
    this.#put(path, (this.entries[path]?.values ? several : single)(text, is_text));
  }

  /**
   * Each kind has entries of its own, and those of the kind that is left come back when it does.
   * What was typed under the default kind, which is `fallback`, also belongs to that kind by name.
   */
  choose({ path, is_text, decides }, text, fallback) {
    const isDecided = ([other, entry]) => decides.some((section) => isWithin(other, section)) || (path === "model.kind" && entry.comesWithModel);
    const decided = Object.entries(this.entries).filter(isDecided);
    const names = [this.entries[path]?.text ?? "", ...(fallback && decided.length ? [fallback] : [])];
    for (const name of names) this.setAside[`${path} ${name}`] = Object.fromEntries(decided);
    for (const [other] of decided) delete this.entries[other];
    this.#restore(this.setAside[`${path} ${text}`] ?? {});
    this.#put(path, single(text, is_text));
  }

  /** Make a field take a list of values that starts as `text`, or with null its first value again. */
  sweepOver({ path, is_text }, text) {
    this.#put(path, text === null ? withOneValue(this.entries[path]) : several(text, is_text));
  }

  setSweep(isSweep) {
    this.isSweep = isSweep;
    this.#restore(this.entries);
  }

  /** The spec as the user would write it, without the fields that are swept. */
  get spec() {
    const spec = Object.create(null);
    for (const [path, { value, values }] of Object.entries(this.entries)) {
      if (values) continue;
      const names = path.split("."), last = names.pop();
      names.reduce((parent, name) => (parent[name] ??= Object.create(null)), spec)[last] = value;
    }
    return spec;
  }

  /** The body of the call that makes the job or the sweep. */
  get request() {
    const { spec } = this;
    if (!this.isSweep) return spec;
    const swept = Object.entries(this.entries).filter(([, entry]) => entry.values);
    return { name: spec.name, spec, values: Object.fromEntries(swept.map(([path, { values }]) => [path, values])) };
  }

  #restore(entries) {
    for (const [path, entry] of Object.entries(entries)) this.#put(path, this.isSweep ? entry : withOneValue(entry));
  }

  /** An entry takes the place of any above or below it, as `model` cannot be set beside `model.kind`. */
  #put(path, entry) {
    this.json = null;
    for (const other of Object.keys(this.entries)) {
      if (other !== path && (isWithin(other, path) || isWithin(path, other))) delete this.entries[other];
    }
    if (entry) this.entries[path] = entry;
    else delete this.entries[path];
  }
}

const single = (text, isText) => (text === "" ? null : { text, value: valueOf(text, isText) });
const several = (text, isText) => ({ text, values: valuesOf(text, isText) });

function withOneValue(entry) {
  if (!entry.values) return entry;
  const [value] = entry.values;
  return value === undefined ? null : { text: plain(value), value };
}
