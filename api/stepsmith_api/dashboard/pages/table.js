// The page of a dataset that is a table.

import { card, code, facts, h, notice, small, table } from "../dom.js";
import { columnType, count } from "../format.js";
import { call } from "../server.js";

export async function showTable({ id, built_in, rows, columns, notes }, show) {
  const samples = await call(`/datasets/${id}/rows`);
  const list = table(columns, {
    Column: ({ name }) => h("span", { class: "name" }, name),
    Type: columnType,
    "Empty cells": ({ missing }) => count(missing),
    "Different values*": ({ type, distinct }) => (type === "array" ? "–" : count(distinct)),
  });
  // A heading that is an element is shown as it is, even if the column's name ends in *.
  const cells = samples.columns.map((name, n) => [h("span", {}, name), (row) => row[n]]);
  show(
    small(facts(code(id), `${count(rows)} rows`, `${count(columns.length)} columns`, built_in && "built in, with synthetic data")),
    notes.length > 0 && card("Notes from reading it", notes.map((note) => notice("queued", note))),
    card("Columns", h("div", { class: "long" }, list)),
    card("Sample rows", h("div", { class: "cells" }, table(samples.rows, cells)), small(`The first ${samples.rows.length} rows, as they were read.`)),
  );
}
