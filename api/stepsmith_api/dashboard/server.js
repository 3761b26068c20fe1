// Calls to the API, and what a page does when one fails.

export class Refusal extends Error {
  constructor(status, problem) {
    super(problem?.detail ?? `The server answered ${status}.`);
    this.status = status;
    this.errors = problem?.errors ?? [];
  }
}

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

/** Refresh now, and then until the page is left. Only the first failure is the caller's. */
export async function keepFresh(signal, refresh, seconds = 2) {
  await refresh();
  let hasFailed = false;
  const again = async () => {
    if (signal.aborted) return;
    try {
      if (!document.hidden) await refresh();
      if (hasFailed) showTrouble("");
      hasFailed = false;
    } catch (error) {
      hasFailed = true;
      if (!signal.aborted) showTrouble(`${error.message} Trying again …`);
    }
    setTimeout(again, 1000 * seconds);
  };
  setTimeout(again, 1000 * seconds);
}
