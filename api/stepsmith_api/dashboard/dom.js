// Pages are described as Preact's virtual elements and never as markup, so a user's text stays text.
// Preact changes only what differs from the last drawing, which keeps clicks, focus and selections.

import { Component, h, render } from "./vendor/preact/preact.module.js";

export { h, render };

/** A part of a page that keeps state of its own, and draws itself again when that changes. */
export function region(draw) {
  let mounted;
  class Region extends Component {
    render() {
      mounted = this;
      return draw();
    }
  }
  return { element: h(Region), redraw: () => mounted?.forceUpdate() };
}

export const link = (href, ...children) => h("a", { href }, ...children);
export const badge = (word) => h("span", { class: `badge ${word}` }, word);
export const small = (...text) => h("small", {}, ...text);
export const code = (text) => h("code", {}, text);
export const notice = (tone, ...text) => h("p", { class: `notice ${tone}` }, ...text);
export const row = (...children) => h("div", { class: "row" }, ...children);
export const card = (title, ...children) =>
  h("section", { class: "card" }, title && h("h2", {}, title), ...children);
export const empty = (title, ...advice) =>
  h("div", { class: "empty" }, h("h2", {}, title), h("p", { class: "soft" }, ...advice));
export const folded = (title, ...children) =>
  h("details", { class: "card" }, h("summary", {}, title), ...children);
export const preformatted = (text) => h("pre", { tabIndex: 0 }, text);

/** Facts in a line. Each has its own text node, so one stays selected while another changes. */
export const facts = (...parts) => parts.map((part, n) => part && [parts.slice(0, n).some(Boolean) && " · ", part]);

/**
 * `columns` maps a heading to a cell's function. A heading that ends in * is not for phones.
 * An item with an `id` keeps its row when the items change places.
 */
export function table(items, columns) {
  const entries = (columns instanceof Array ? columns : Object.entries(columns)).filter(([, cell]) => cell);
  const isWide = (heading) => typeof heading === "string" && heading.endsWith("*");
  const kind = (heading) => ({ class: isWide(heading) ? "wide" : null });
  const headings = entries.map(([text]) => h("th", kind(text), isWide(text) ? text.slice(0, -1) : text));
  const cells = (item, n) => entries.map(([text, cell]) => h("td", kind(text), cell(item, n)));
  const body = items.map((item, n) => h("tr", { key: item.id }, cells(item, n)));
  const whole = h("table", {}, h("thead", {}, h("tr", {}, headings)), h("tbody", {}, body));
  return h("div", { class: "scroll" }, whole);
}

export function pager(path, query, next) {
  const at = (cursor) => {
    const changed = new URLSearchParams(query);
    cursor ? changed.set("cursor", cursor) : changed.delete("cursor");
    return `#/${path}?${changed}`;
  };
  return row(query.has("cursor") && link(at(null), "← Newest"), next && link(at(next), "Older →"));
}
