// Between what is typed in a field and the value that it stands for.

/** JSON.stringify would send a number that is too large as null, so it stays a word to be refused. */
export const fromJson = (text) =>
  JSON.parse(text, (_, value) => (typeof value === "number" && !Number.isFinite(value) ? String(value) : value));

/** What is not JSON is sent as it was typed, for the server to take or to refuse. */
export function valueOf(text, isText) {
  try {
    return isText ? text : fromJson(text);
  } catch {
    return text;
  }
}

/** A sweep's values are divided by the commas that stand outside brackets and quotes. */
export function valuesOf(text, isText) {
  const parts = [""];
  let depth = 0;
  for (const [token] of text.matchAll(/"(?:[^"\\]|\\.)*"|[^]/g)) {
    depth += ["[", "{"].includes(token) - ["]", "}"].includes(token);
    if (token === "," && depth === 0) parts.push("");
    else parts[parts.length - 1] += token;
  }
  const isWord = (part) => isText && part !== "null" && !part.startsWith('"');
  return parts.map((part) => part.trim()).filter(Boolean).map((part) => valueOf(part, isWord(part)));
}
