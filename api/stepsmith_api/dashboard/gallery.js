// A few-shot job's first test episodes: the examples, and the queries that φ got right and wrong.

import { card, h, notice, region, row, small } from "./dom.js";
import { count } from "./format.js";
import { call, isGone } from "./server.js";

export function galleryCard(gallery, dataset) {
  if (!gallery) return null;
  const urlOf = (key) => `/datasets/${encodeURIComponent(dataset)}/pictures/${encodeURIComponent(key)}`;
  let chosen = 0, hasPictures = false, failure;

  const { element, redraw } = region(() => {
    const choice = (_, n) =>
      h("button", { "aria-pressed": String(n === chosen), onclick: () => ((chosen = n), redraw()) }, `Episode ${n + 1}`);
    return card(
      null,
      row(h("h2", {}, "Test episodes"), hasPictures && row(gallery.episodes.map(choice))),
      failure && trouble(failure, () => check(gallery.episodes[chosen].classes[0].support[0])),
      hasPictures && episode(gallery, gallery.episodes[chosen], picture),
    );
  });

  const picture = (key, label, alt) =>
    h("img", { key, src: urlOf(key), alt, style: { rotate: `${-90 * label.turns}deg` }, onerror: () => hasPictures && check(key) });

  /** An image that fails gives no cause, so this asks for it again. */
  async function check(key) {
    failure = await call(urlOf(key)).then(() => null, (error) => error);
    hasPictures = !failure;
    redraw();
  }

  check(gallery.episodes[0].classes[0].support[0]);
  return element;
}

const trouble = (error, tryAgain) =>
  isGone(error)
    ? notice("cancelled", "The pictures cannot be shown, because this job's dataset has been deleted.")
    : notice("bad", `The pictures cannot be shown: ${error.message} `, h("button", { onclick: tryAgain }, "Try again"));

const nameOf = ({ name, turns }) => (turns ? `${name}, turned ${90 * turns}°` : name);

function episode({ ways, shots, queries, episodes }, { right, classes }, picture) {
  const answer = ({ key, is_right, predicted }, label) =>
    h(
      "figure",
      { class: is_right ? "right" : "wrong" },
      picture(key, label, `A query of ${nameOf(label)}`),
      h("figcaption", {}, h("b", {}, is_right ? "✓ right" : "✗ wrong"), !is_right && small(predicted ? `taken for ${nameOf(predicted)}` : "no finite output")),
    );
  const strip = (title, figures) => h("div", {}, small(title), h("div", { class: "strip" }, figures));
  const line = ({ label, right, support, queries: answers }) =>
    h(
      "li",
      {},
      h("div", {}, h("h3", {}, nameOf(label)), small(`${count(right)} of ${count(queries)} right`)),
      strip(heading(support, shots, "example", "examples"), support.map((key) => h("figure", {}, picture(key, label, `An example of ${nameOf(label)}`)))),
      strip(heading(answers, queries, "query", "queries"), answers.map((each) => answer(each, label))),
    );
  return [
    h("p", {}, `φ got ${count(right)} of this episode's ${count(ways * queries)} queries right.`),
    h("ul", { class: "episode" }, classes.map(line)),
    small(
      classes.length < ways && `These are the first ${classes.length} of the episode's ${count(ways)} classes. `,
      `The episodes are the test's first ${episodes.length}, and were not picked for their scores.`,
    ),
  ];
}

const heading = ({ length }, all, one, many) => (length < all ? `First ${length} of ${count(all)} ${many}` : `${all} ${all === 1 ? one : many}`);
