// Chooses what a chart of a result shows. Only positions are floats: labels keep the result's text.

import { isMeasure, isNumber, isTime } from "./sql.js";

const MAX_BARS = 60;
/** There are this many colours. */
const MAX_LINES = 8;
/** Fewer ascending numbers than this read better as bars. */
const LEAST_POINTS = 25;
/** An axis that went past this, or was finer than its inverse, would overflow. */
const HUGE = 1e300;

const labelOf = (value) => value ?? "NULL";
const numberOf = (value) => (value !== null && Math.abs(value) < HUGE ? Number(value) : NaN);

/** A time with no zone is plotted as UTC, so that the axis shows it as written. */
function instantOf(value) {
  if (value === null) return NaN;
  const iso = value.replace(" ", "T");
  return Date.parse(/T[\d:.]+$/.test(iso) ? `${iso}Z` : iso);
}

/** The columns to plot, by index, or null if the result makes no chart. */
export function chooseAxes(columns, rows) {
  const time = columns.findIndex(isTime);
  const label = columns.findIndex((column) => !isNumber(column) && !isTime(column));
  const x = [time, label, 0].find((index) => index >= 0);
  const measures = columns.flatMap((column, index) =>
    index !== x && isMeasure(column) ? [index] : [],
  );
  if (rows.length < 2 || measures.length === 0) return null;
  if (time >= 0)
    return {
      kind: "time",
      x,
      measures,
      split: columns.length - measures.length === 2 ? label : -1,
    };
  const ascends = rows.every(
    (row, index) => index === 0 || numberOf(row[x]) > numberOf(rows[index - 1][x]),
  );
  const isCurve = label < 0 && rows.length >= LEAST_POINTS && ascends && isMeasure(columns[x]);
  return { kind: isCurve ? "number" : "bars", x, measures, split: -1 };
}

/** `{series: [{name, points}], omission}`. A point that has no finite value leaves a gap. */
export function seriesOf({ kind, x, split }, measure, columns, rows) {
  const position = { bars: (_, index) => index, time: instantOf, number: numberOf }[kind];
  const plotted = kind === "bars" ? rows.slice(0, MAX_BARS) : rows;
  const groups = new Map();
  plotted.forEach((row, index) => {
    const name = split < 0 ? columns[measure].name : row[split];
    const point = {
      x: position(row[x], index),
      y: numberOf(row[measure]),
      label: labelOf(row[x]),
      value: labelOf(row[measure]),
    };
    if (!groups.has(name)) groups.set(name, []);
    if (Number.isFinite(point.x)) groups.get(name).push(point);
  });
  const size = (points) => points.reduce((sum, { y }) => sum + (Math.abs(y) || 0), 0);
  const series = [...groups]
    .map(([name, points]) => ({
      name: labelOf(name),
      points: points.sort((a, b) => a.x - b.x),
      size: size(points),
    }))
    .sort((a, b) => b.size - a.size);
  let omission = "";
  if (plotted.length < rows.length) omission = `, first ${MAX_BARS} rows`;
  if (series.length > MAX_LINES) omission = `, largest ${MAX_LINES} of ${series.length} series`;
  return { series: series.slice(0, MAX_LINES), omission };
}

/** Round numbers that span `low` to `high`, in about `count` steps. */
export function numberTicks(low, high, count) {
  const rough = Math.max((high - low || 1) / count, 1 / HUGE);
  const magnitude = 10 ** Math.floor(Math.log10(rough));
  const step = magnitude * [1, 2, 2.5, 5, 10].find((factor) => factor * magnitude >= rough);
  const first = Math.floor(low / step);
  const steps = Math.max(1, Math.ceil(high / step) - first);
  return Array.from({ length: steps + 1 }, (_, index) => (first + index) * step);
}

const [SECOND, MINUTE, HOUR, DAY] = [1e3, 60e3, 3600e3, 86400e3];
const TIME_STEPS = [
  [1, [1, 10, 50, 250]],
  [SECOND, [1, 5, 15, 30]],
  [MINUTE, [1, 2, 5, 10, 15, 30]],
  [HOUR, [1, 2, 3, 6, 12]],
  [DAY, [1, 2, 7, 14]],
].flatMap(([unit, factors]) => factors.map((factor) => factor * unit));

/** `[instant, label]` pairs at round times from `low` to `high`, at most about `count` of them. */
export function timeTicks(low, high, count) {
  const rough = (high - low) / count;
  const step = TIME_STEPS.find((step) => step >= rough) ?? Math.ceil(rough / DAY) * DAY;
  const ticks = [];
  for (let instant = Math.ceil(low / step) * step; instant <= high; instant += step) {
    const [date, time] = new Date(instant).toISOString().split("T");
    const clock = step < SECOND ? time.slice(3, 12) : time.slice(0, step < MINUTE ? 8 : 5);
    ticks.push([instant, instant % DAY === 0 ? date : clock]);
  }
  return ticks;
}
