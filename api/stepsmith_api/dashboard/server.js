// Calls to the API, and what a page does when one fails.

export class Refusal extends Error {
  constructor(status, problem) {
    super(problem?.detail ?? `The server answered ${status}.`);
    this.status = status;
    this.problem = problem ?? {};
  }
}

export const isGone = (error) => error.status === 404;

/** The answer, or null if what was asked for has been deleted. */
export const unlessGone = (answer) =>
  answer.catch((error) => {
    if (!isGone(error)) throw error;
    return null;
  });

export async function call(path, options = {}) {
  const answer = await fetch(path, options).catch(() => {
    throw new Error("The server cannot be reached.");
  });
  if (answer.status === 401) location.assign(`/sign-in${location.hash}`);
  if (!answer.ok) throw new Refusal(answer.status, await answer.json().catch(() => null));
  if (answer.status === 204) return null;
  return answer.headers.get("content-type")?.includes("json") ? answer.json() : answer.text();
}

export const post = (path, body, headers) =>
  call(path, { method: "POST", body: JSON.stringify(body), headers });

export function showTrouble(text) {
  Object.assign(document.getElementById("trouble"), { textContent: text, hidden: !text });
}

/** An event handler that shows its failure. */
export const attempt = (action) => async (event) => {
  try {
    showTrouble("");
    await action(event);
  } catch (error) {
    showTrouble(error.message);
  }
};
