// A result as a table. Rows are added as they are scrolled to.

import { html } from "./dom.js";
import { clip } from "./format.js";
import { isNumber } from "./sql.js";

/** Lays out in a few tens of milliseconds. */
const CELLS_AT_ONCE = 2000;
/** More rows than any screen is high. */
const LEAST_ROWS_AT_ONCE = 100;
/** About what a cell has room for. A longer value also goes in its tooltip. */
const CELL_LENGTH = 50;
const TOOLTIP_LENGTH = 4000;

function cell(value, kind) {
  if (value === null) return html("td", { class: `${kind} null` }, "NULL");
  const title = value.length > CELL_LENGTH ? clip(value, TOOLTIP_LENGTH) : null;
  return html("td", { class: kind, title }, clip(value, TOOLTIP_LENGTH).replaceAll("\n", "↵"));
}

export function grid(columns, rows) {
  const kinds = columns.map((column) => (isNumber(column) ? "number" : "text"));
  const names = columns.map(({ name, type }, index) =>
    html("th", { class: kinds[index], scope: "col", title: name }, name, html("small", {}, type)),
  );
  const head = html("thead", {}, html("tr", {}, html("th", { class: "position" }, "#"), names));
  const body = html("tbody");
  const end = rows.length === 0 && html("p", { class: "empty" }, "No rows");
  const card = html(
    "div",
    { class: "card grid", tabindex: 0, role: "region", "aria-label": "Rows" },
    html("table", {}, head, body),
    end,
  );

  const step = Math.max(LEAST_ROWS_AT_ONCE, Math.ceil(CELLS_AT_ONCE / columns.length));
  const addRows = () => {
    const shown = body.rows.length;
    rows.slice(shown, shown + step).forEach((row, offset) => {
      const position = html("td", { class: "position" }, String(shown + offset + 1));
      body.append(
        html(
          "tr",
          {},
          position,
          row.map((value, index) => cell(value, kinds[index])),
        ),
      );
    });
  };
  addRows();
  card.addEventListener("scroll", () => {
    if (card.scrollTop + 2 * card.clientHeight >= card.scrollHeight) addRows();
  });
  return card;
}
