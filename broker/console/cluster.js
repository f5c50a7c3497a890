// Servers and running queries, polled while they are on the screen.

import { query, records } from "./api.js";
import { byId, errorBox, facts, html } from "./dom.js";
import { bytes, counted, duration } from "./format.js";

const POLL_MILLIS = 1000;
/** By query id. Rows are kept between polls, so that a button keeps its focus and its click. */
const runningRows = new Map();
const idle = html("p", { class: "empty" }, "No query is running.");

function serverCard({ address, healthy, running_queries, reserved_bytes }) {
  const isUp = healthy === "true";
  const state = html(
    "span",
    { class: isUp ? "pill" : "pill down" },
    isUp ? "Healthy" : "Not taking work",
  );
  const figures = [
    ["Running queries", running_queries ?? "–"],
    ["Memory reserved", reserved_bytes === null ? "–" : bytes(Number(reserved_bytes))],
  ];
  return html(
    "article",
    { class: "card server" },
    html("header", {}, html("code", { class: "clipped" }, address), state),
    facts(figures),
  );
}

async function showServers() {
  const pill = byId("health");
  try {
    const servers = await records("SHOW SERVERS");
    const up = servers.filter(({ healthy }) => healthy === "true").length;
    byId("servers").replaceChildren(html("div", { class: "servers" }, servers.map(serverCard)));
    pill.textContent = `${up} of ${counted(servers.length, "server")} healthy`;
    pill.classList.toggle("down", up === 0 || up < servers.length);
    pill.hidden = false;
  } catch (error) {
    byId("servers").replaceChildren(errorBox(error));
    pill.hidden = true;
  }
}

async function kill(id) {
  const failures = await query(`KILL ${BigInt(id)}`).then(
    () => [],
    (error) => [errorBox(error)],
  );
  byId("kill-failure").replaceChildren(...failures);
}

function runningRow({ id, caller, sql }) {
  const about = html(
    "div",
    {},
    html("code", {}, sql),
    html("small", { class: "muted" }, `Query ${id} from ${caller}`),
  );
  const button = html(
    "button",
    { "aria-label": `Cancel query ${id}`, click: () => kill(id) },
    "Cancel",
  );
  return html("div", { class: "running" }, html("strong"), about, button);
}

async function showRunning() {
  const list = byId("running");
  const [queries, error] = await records("SHOW QUERIES").then(
    (queries) => [queries],
    (error) => [[], error],
  );
  for (const id of runningRows.keys()) {
    if (!queries.some((query) => query.id === id)) runningRows.delete(id);
  }
  for (const query of queries) {
    if (!runningRows.has(query.id)) runningRows.set(query.id, runningRow(query));
    runningRows.get(query.id).firstChild.textContent = duration(Number(query.elapsed_ms) * 1000);
  }
  const rows = new Set(runningRows.values());
  [...list.children].filter((child) => !rows.has(child)).forEach((child) => child.remove());
  list.append(...[...rows].filter((row) => !row.isConnected));
  if (rows.size === 0) list.append(error ? errorBox(error) : idle);
}

export const refreshCluster = () =>
  Promise.all([showServers(), byId("cluster-view").hidden || showRunning()]);

export async function watchCluster() {
  // The header's count of servers is renewed whenever the user comes back to the page.
  addEventListener("focus", refreshCluster);
  for (;;) {
    await new Promise((resolve) => setTimeout(resolve, POLL_MILLIS));
    if (!document.hidden && !byId("cluster-view").hidden) await refreshCluster();
  }
}
