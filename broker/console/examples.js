// Queries that make sense for a table, going by its columns' types. The most telling comes first.

import { isMeasure, isTime, quoteName } from "./sql.js";

export function examplesFor({ name, columns }) {
  const from = `FROM ${quoteName(name)}`;
  const label = columns.find(({ type }) => type === "TEXT");
  const time = columns.find(isTime);
  const measure = columns.findLast(isMeasure);
  const average = measure
    ? `, AVG(${quoteName(measure.name)}) AS ${quoteName(`avg_${measure.name}`)}`
    : "";
  const totals = `COUNT(*) AS row_count${average}`;
  const examples = [];
  const add = (title, ...lines) => examples.push({ title, sql: lines.join("\n") });

  if (label) {
    const select = `SELECT ${quoteName(label.name)}, ${totals}`;
    add(`Most common ${label.name}`, select, from, "GROUP BY 1", "ORDER BY 2 DESC", "LIMIT 20");
  }
  if (time) {
    const column = quoteName(time.name);
    const select = `SELECT CAST(${column} AS DATE) AS on_day, ${totals}`;
    add("Rows per day", select, from, "GROUP BY 1", "ORDER BY 1");
    add("The latest rows", "SELECT *", from, `ORDER BY ${column} DESC NULLS LAST`, "LIMIT 100");
  }
  add("A few rows", "SELECT *", from, "LIMIT 100");
  return examples;
}
