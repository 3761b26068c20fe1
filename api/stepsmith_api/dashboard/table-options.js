// What a user can say about a table that could be read in two ways.

import { h, small } from "./dom.js";

const OPTIONS = {
  decimal: { help: "The decimal mark.", choices: ["point", "comma"] },
  dates: { help: "Whether 01/02/2024 is in February or in January.", choices: ["day-first", "month-first"] },
  delimiter: { help: "What separates the cells.", choices: ["comma", "semicolon", "tab", "bar"] },
  skip_rows: { help: "The number of lines above the header." },
  encoding: { help: "Of a file that is not in UTF-8, such as cp1252 or utf-16." },
  text: { help: "Columns to read as categories, with one name on each line.", isList: true },
};

/** The options that a refusal names. */
export const askedFor = (problem) =>
  Object.keys(OPTIONS).filter((name) => problem?.detail?.includes(`\`${name}\``) || problem?.errors?.some(({ field }) => field === name));

/** What was typed, as the pairs of a query. */
export const asQuery = (typed) =>
  Object.entries(typed).flatMap(([name, text]) => text.split("\n").map((line) => [name, line.trim()])).filter(([, value]) => value);

/** Those that are `asked` for come first, and are marked. */
export function optionFields(typed, asked, onType) {
  const field = (name) => {
    const { help, choices, isList } = OPTIONS[name], id = `option ${name}`;
    const shared = { id, value: typed[name] ?? "", "aria-invalid": asked.includes(name), oninput: ({ target }) => onType(name, target.value) };
    const input = choices
      ? h("select", shared, h("option", { value: "" }, "as the file shows"), choices.map((each) => h("option", {}, each)))
      : h(isList ? "textarea" : "input", { ...shared, spellcheck: false, autocomplete: "off" });
    return h("div", { key: name, class: "field" }, h("label", { class: "caption", htmlFor: id }, name), input, small(help));
  };
  return h("fieldset", { class: "options" }, [...new Set([...asked, ...Object.keys(OPTIONS)])].map(field));
}
