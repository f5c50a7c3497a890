// How a query ran: the segments that each pruner left, and the time of each phase and server.

import { aside, colour, facts, heading, html, keyed, svg } from "./dom.js";
import { bytes, compact, count, counted, duration } from "./format.js";

const PHASES = [
  { name: "Plan", field: "plan_micros", colour: 4 },
  { name: "Prune", field: "prune_micros", colour: 0 },
  { name: "Scan", field: "scan_micros", colour: 1 },
  { name: "Merge", field: "merge_micros", colour: 2 },
];
/** Queueing, the network and encoding. */
const OTHER = { name: "Other", colour: 7 };

function funnel(stats) {
  const steps = [
    ["Segments held", 0],
    ["After min/max", stats.segments_pruned_by_min_max],
    ["After bloom", stats.segments_pruned_by_bloom],
    ["Scanned", stats.segments_pruned_by_limit, " by limit"],
  ];
  let left = stats.segments_total;
  const stages = steps.map(([name, dropped, cause = ""]) => ({
    name,
    dropped,
    cause,
    left: (left -= dropped),
  }));
  // A handful out of many thousands still gets a thin line.
  const half = (segments) => Math.max(Math.sign(segments), (50 * segments) / stats.segments_total);
  const items = stages.map(({ name, dropped, cause, left }, index) => {
    const [top, bottom] = [half(stages[index - 1]?.left ?? left), half(left)];
    const d = `M${-top},0 H${top} C${top},5 ${bottom},3 ${bottom},8 V10 H${-bottom} V8 C${-bottom},3 ${-top},5 ${-top},0 Z`;
    return html(
      "li",
      {},
      html("span", {}, name, dropped > 0 && html("small", {}, `−${count(dropped)}${cause}`)),
      svg(
        "svg",
        { viewBox: "-50 0 100 10", preserveAspectRatio: "none", "aria-hidden": true },
        svg("path", { d }),
      ),
      html("b", {}, count(left)),
    );
  });
  return html("section", {}, heading("Funnel"), html("ol", { class: "funnel" }, items));
}

const phasesOf = (stats) => PHASES.map((phase) => ({ ...phase, micros: stats[phase.field] }));
const total = (phases) => phases.reduce((sum, { micros }) => sum + micros, 0);

function stack(phases, share = 1) {
  const parts = phases
    .filter(({ micros }) => micros > 0)
    .map((phase) =>
      html("span", {
        title: `${phase.name}: ${duration(phase.micros)}`,
        style: { ...colour(phase.colour), flex: phase.micros },
      }),
    );
  return html("div", { class: "stack", style: { width: `${Math.max(1, 100 * share)}%` } }, parts);
}

function time(stats) {
  const phases = phasesOf(stats);
  phases.push({ ...OTHER, micros: Math.max(0, stats.total_micros - total(phases)) });
  const legend = phases.map((phase) => keyed(phase.colour, phase.name, duration(phase.micros)));
  return html(
    "section",
    {},
    heading("Time", aside(duration(stats.total_micros))),
    stack(phases),
    html("div", { class: "phases" }, legend),
  );
}

function byServer({ table, servers, rounds }) {
  const slowest = Math.max(1, ...servers.map(({ stats }) => total(phasesOf(stats))));
  const items = servers.map(({ address, stats }) => {
    const phases = phasesOf(stats);
    const figures = `${counted(stats.segments_scanned, "segment")} · ${duration(total(phases))}`;
    const line = html(
      "p",
      {},
      html("code", { class: "clipped" }, address),
      html("span", { class: "muted" }, figures),
    );
    return html("li", {}, line, stack(phases, total(phases) / slowest));
  });
  return html(
    "section",
    {},
    heading("Servers", aside(table)),
    servers.length > 0
      ? html("ul", { class: "by-server" }, items)
      : aside("The broker needed no server."),
    rounds.length > 0 && html("p", { class: "rounds" }, `Rounds: ${rounds.join(" → ")}`),
  );
}

export function profileCard({ stats, scans }) {
  const totals = [
    ["Rows scanned", compact(stats.rows_scanned)],
    ["Peak memory", bytes(stats.peak_memory_bytes)],
    ["Exchanged", bytes(stats.bytes_exchanged)],
  ];
  return html(
    "div",
    { class: "card profile", tabindex: 0, role: "region", "aria-label": "Profile" },
    stats.segments_total > 0 && funnel(stats),
    time(stats),
    scans.map(byServer),
    html("section", {}, facts(totals, { class: "totals" })),
  );
}
