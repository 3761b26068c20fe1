// Where one page is drawn and kept up to date, from when it is opened until it is left.

import { card, empty, h, link, render } from "./dom.js";
import { isGone, showTrouble } from "./server.js";

export class View {
  element = document.createElement("div");
  #leaving = new AbortController();
  signal = this.#leaving.signal;
  #reopen;

  constructor(reopen) {
    this.#reopen = reopen;
  }

  /** Draw the whole page. Only the elements that differ from the last drawing are touched. */
  show(...children) {
    if (this.signal.aborted) return;
    render(h("div", { class: "stack" }, ...children), this.element);
    document.title = `${this.element.querySelector("h1")?.textContent ?? "Error"} · stepsmith`;
  }

  /** End the page with a message. */
  fail(error, title = error.message) {
    const advice = isGone(error) ? "Go to " : [h("button", { onclick: this.#reopen }, "Try again"), " or go to "];
    this.show(card(null, empty(title, advice, link("#/jobs", "the jobs"))));
    this.close();
  }

  close() {
    this.#leaving.abort();
  }

  /**
   * A page that shows `draw(await load())`, every few `seconds`. `after` reads what may come later.
   * `gone` is what it says, before it stops, once `load` finds its subject deleted.
   */
  live({ load, draw, after, gone, seconds = 2 }) {
    let data, asked = 0, shown = 0, hasFailed = false;
    const redraw = () => this.show(draw(data));

    const refresh = async () => {
      const number = ++asked;
      try {
        const loaded = await load();
        if (number < shown) return; // a later answer has overtaken this one
        [data, shown] = [loaded, number];
        redraw();
        await after?.(data);
      } catch (error) {
        if (!shown || !isGone(error)) throw error;
        this.fail(error, gone);
      }
    };

    const poll = async () => {
      if (this.signal.aborted) return;
      try {
        if (!document.hidden) await refresh();
        if (hasFailed) showTrouble("");
        hasFailed = false;
      } catch (error) {
        hasFailed = true;
        if (!this.signal.aborted) showTrouble(`${error.message} Trying again …`);
      }
      setTimeout(poll, 1000 * seconds);
    };

    /** Only a failure of this first drawing is the caller's. */
    const start = async () => {
      await refresh();
      setTimeout(poll, 1000 * seconds);
    };

    return { start, refresh, redraw };
  }
}
