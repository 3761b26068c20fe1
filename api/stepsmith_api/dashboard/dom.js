// Elements are built from nodes and never from markup, so that a user's text stays text.

const SVG_TAGS = ["svg", "line", "circle"];

export function h(tag, properties = {}, ...children) {
  const isSvg = SVG_TAGS.includes(tag);
  const element = isSvg
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  element.append(...present(children));
  for (const [name, value] of Object.entries(properties)) {
    if (value == null) continue;
    if (!isSvg && name in element) element[name] = value;
    else element.setAttribute(name, value);
  }
  return element;
}

function present(children) {
  return children.flat(Infinity).filter((child) => child != null && child !== false);
}

/** Replace what is in `parent`. The keyboard's focus stays with the element of the same id. */
export function fill(parent, ...children) {
  const focused = parent.contains(document.activeElement) && document.activeElement.id;
  parent.replaceChildren(...present(children));
  if (focused) document.getElementById(focused)?.focus({ preventScroll: true });
}

/** A function that draws its data into `parent`, unless that is what it drew last. */
export function drawer(parent, draw) {
  let last;
  return (data) => {
    if (last !== (last = JSON.stringify(data))) fill(parent, draw(data));
  };
}

export const link = (href, ...children) => h("a", { href, id: `to ${href}` }, ...children);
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

/** `columns` maps a heading to a cell's function. A heading that ends in * is not for phones. */
export function table(items, columns) {
  const entries = (columns instanceof Array ? columns : Object.entries(columns)).filter(([, cell]) => cell);
  const kind = (heading) => ({ class: heading.endsWith("*") ? "wide" : null });
  const headings = entries.map(([text]) => h("th", kind(text), text.replace(/\*$/, "")));
  const cells = (item, n) => entries.map(([text, cell]) => h("td", kind(text), cell(item, n)));
  const body = items.map((item, n) => h("tr", {}, cells(item, n)));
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
