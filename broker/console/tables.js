// The sidebar's list of tables, their columns, and queries to try.

import { listTables } from "./api.js";
import { byId, errorBox, html } from "./dom.js";
import { insert, replace, suggest } from "./editor.js";
import { examplesFor } from "./examples.js";
import { bytes, compact, counted } from "./format.js";
import { run } from "./query.js";
import { quoteName } from "./sql.js";

let tables = [];

function columnItem({ name, type }) {
  const properties = {
    class: "item",
    title: `Insert ${name}`,
    click: () => insert(quoteName(name)),
  };
  return html(
    "li",
    {},
    html("button", properties, html("code", { class: "clipped" }, name), html("small", {}, type)),
  );
}

function exampleItem({ title, sql }) {
  const click = () => {
    replace(sql);
    run();
  };
  const label = html("span", { class: "clipped" }, title);
  return html(
    "li",
    {},
    html("button", { class: "item example", title: sql, click }, label, html("small", {}, "RUN")),
  );
}

function tableItem(table, columns, isOpen) {
  const summary = html(
    "summary",
    {
      title: `Version ${table.version}: ${counted(table.rows, "row")} in ${counted(table.segments, "segment")}`,
    },
    html("strong", { class: "clipped" }, table.name),
    html("small", {}, `${compact(table.rows)} rows · ${bytes(table.bytes)}`),
  );
  const lists = [
    html("ul", {}, columns.map(columnItem)),
    html("ul", {}, examplesFor(table).map(exampleItem)),
  ];
  return html("details", { open: isOpen ? "" : null }, summary, lists);
}

function draw() {
  const wanted = byId("table-filter").value.trim().toLowerCase();
  const matches = ({ name }) => name.toLowerCase().includes(wanted);
  const items = tables.flatMap((table, index) => {
    if (matches(table)) return [tableItem(table, table.columns, index === 0 || wanted !== "")];
    const columns = table.columns.filter(matches);
    return columns.length > 0 ? [tableItem(table, columns, true)] : [];
  });
  const nothing =
    tables.length > 0
      ? ["Nothing matches."]
      : ["No tables yet. Make one with ", html("code", {}, "tamis load TABLE FILE")];
  byId("tables").replaceChildren(
    items.length > 0 ? html("div", {}, items) : html("p", { class: "empty" }, nothing),
  );
}

async function refresh() {
  try {
    tables = await listTables();
  } catch (error) {
    byId("tables").replaceChildren(errorBox(error));
    return;
  }
  draw();
  if (tables.length > 0) suggest(examplesFor(tables[0])[0].sql);
}

export function startTables() {
  byId("table-filter").addEventListener("input", draw);
  byId("refresh-tables").addEventListener("click", refresh);
  refresh();
}
