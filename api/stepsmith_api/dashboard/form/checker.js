// What the server says of the draft: its fields, their defaults, and its mistakes.

import { post } from "../server.js";

const PAUSE_MS = 150, LONGEST_PAUSE_MS = 1500; // in typing, before a check is sent
const RETRY_MS = 2000;

export class Checker {
  fields = [];
  errors = [];
  /** How many jobs a valid sweep makes. */
  jobs;
  /** Whether all this is still of an earlier draft. */
  isPending = true;
  /** Why the last check had no answer. The fields then stay, but their defaults are unknown. */
  failure;
  #latest = 0;
  /** A large table is slow to check. The pause follows that, or every few keys would add to the server's queue. */
  #pause = PAUSE_MS;
  #signal;
  #onAnswer;

  constructor(signal, onAnswer) {
    [this.#signal, this.#onAnswer] = [signal, onAnswer];
  }

  check({ isSweep, request }, delay = this.#pause) {
    const number = ++this.#latest, isLatest = () => number === this.#latest && !this.#signal.aborted;
    const ask = async () => {
      if (!isLatest()) return;
      const began = performance.now();
      const answer = await post(isSweep ? "/specs/check/sweep" : "/specs/check", request).catch((error) =>
        error.problem?.fields ? error.problem : this.#unanswered(error),
      );
      this.#pause = Math.min(Math.max(performance.now() - began, PAUSE_MS), LONGEST_PAUSE_MS);
      if (!isLatest()) return;
      const { fields, errors = [], jobs, failure } = answer;
      Object.assign(this, { fields, errors, jobs, failure, isPending: false });
      if (failure) setTimeout(ask, RETRY_MS);
      this.#onAnswer();
    };
    this.isPending = true;
    setTimeout(ask, delay);
  }

  #unanswered({ message }) {
    return { fields: this.fields.map((field) => ({ ...field, is_known: false })), failure: message };
  }
}
