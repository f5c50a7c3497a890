// Runs the editor's statement and shows what came of it.

import { query } from "./api.js";
import { chart } from "./chart.js";
import { byId, errorBox, html } from "./dom.js";
import { replace, statement } from "./editor.js";
import { count, counted, duration } from "./format.js";
import { grid } from "./grid.js";
import { profileCard } from "./profile.js";

const RECENT_QUERIES = 12;
let recent = [];
/** Aborting it closes the request, which makes the broker cancel the query. */
let current = null;

function remember(sql) {
  recent = [sql, ...recent.filter((earlier) => earlier !== sql)].slice(0, RECENT_QUERIES);
  const item = (text) =>
    html(
      "button",
      { class: "item", title: text, click: () => replace(text) },
      html("code", { class: "clipped muted" }, text),
    );
  byId("recent-queries").replaceChildren(...recent.map(item));
  byId("recent").hidden = false;
}

const setStatus = (...parts) => byId("status").replaceChildren(...parts);

function setRunning(controller) {
  current = controller;
  byId("cancel").hidden = !controller;
  byId("outcome").setAttribute("aria-busy", controller !== null);
}

function show({ columns, rows, profile }) {
  const notice =
    !profile &&
    html(
      "p",
      { class: "notice" },
      `Only the first ${counted(rows.length, "row")} fit here, so the query was stopped and has no profile. `,
      "Add a LIMIT, or get every row from the command line.",
    );
  const answer = html(
    "div",
    { class: "answer" },
    notice,
    chart(columns, rows),
    grid(columns, rows),
  );
  byId("outcome").replaceChildren(
    html("div", { class: "result" }, answer, profile && profileCard(profile)),
  );
  if (!profile) return setStatus(html("strong", {}, `First ${counted(rows.length, "row")}`));
  const { total_micros, segments_scanned, segments_total } = profile.stats;
  const scanned =
    segments_total > 0
      ? ` · scanned ${count(segments_scanned)} of ${counted(segments_total, "segment")}`
      : "";
  setStatus(
    html("strong", {}, counted(rows.length, "row")),
    " in ",
    html("strong", {}, duration(total_micros)),
    scanned,
  );
}

function cancel() {
  if (!current) return;
  current.abort();
  setRunning(null);
  byId("outcome").replaceChildren();
  setStatus("Cancelled");
}

export async function run() {
  const sql = statement();
  if (!sql) return;
  current?.abort();
  const controller = new AbortController();
  setRunning(controller);
  setStatus("Running…");
  remember(sql);
  const options = { timeout: byId("timeout").value, signal: controller.signal };
  const [result, error] = await query(sql, options).then(
    (result) => [result],
    (error) => [null, error],
  );
  if (current !== controller) return;
  setRunning(null);
  if (result) return show(result);
  byId("outcome").replaceChildren(errorBox(error));
  setStatus("Failed");
}

export function startQueries() {
  byId("run").addEventListener("click", run);
  byId("cancel").addEventListener("click", cancel);
  addEventListener("keydown", (event) => {
    if (byId("query-view").hidden || byId("token-dialog").open || event.repeat) return;
    if (event.key === "Escape") cancel();
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) {
      event.preventDefault();
      run();
    }
  });
}
