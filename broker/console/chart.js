// A result as an SVG chart: lines over time or over a number, and bars for anything else.

import { aside, colour, heading, html, keyed, svg } from "./dom.js";
import { clip, compact } from "./format.js";
import { chooseAxes, numberTicks, seriesOf, timeTicks } from "./series.js";

const MARGIN = { top: 10, right: 12, bottom: 24, left: 46 };
/** In pixels. */
const [CHARACTER_WIDTH, LABEL_WIDTH, TICK_SPACING, WIDEST_BAR] = [6.5, 52, 100, 56];
/** Lines with no more points than this get a dot on each. */
const MOST_DOTS = 40;

function extent(values) {
  return values
    .filter(Number.isFinite)
    .reduce(
      ([low, high], value) => [Math.min(low, value), Math.max(high, value)],
      [Infinity, -Infinity],
    );
}

const scale =
  ([low, high], start, end) =>
  (value) =>
    start + (end - start) * (high > low ? (value - low) / (high - low) : 0.5);

function xTicks(kind, points, [low, high], width) {
  const count = Math.max(2, Math.floor(width / TICK_SPACING));
  if (kind === "time") return timeTicks(low, high, count);
  if (kind === "number") {
    return numberTicks(low, high, count)
      .filter((x) => x >= low && x <= high)
      .map((x) => [x, String(Number(x.toPrecision(12)))]);
  }
  const band = width / points.length;
  const every = Math.ceil(LABEL_WIDTH / band);
  return points
    .filter(({ x }) => x % every === 0)
    .map(({ x, label }) => [x, clip(label, Math.floor((band * every) / CHARACTER_WIDTH))]);
}

function bars({ points }, toX, toY) {
  const width = Math.min(WIDEST_BAR, (toX(1) - toX(0)) * 0.72);
  return points
    .filter(({ y }) => Number.isFinite(y))
    .map(({ x, y }) => {
      const [top, bottom] = extent([toY(y), toY(0)]);
      return svg("rect", {
        class: "mark",
        x: toX(x) - width / 2,
        y: top,
        width,
        height: Math.max(1, bottom - top),
        rx: 3,
      });
    });
}

function lines({ points }, toX, toY, isAlone) {
  const runs = [[]];
  for (const { x, y } of points) {
    if (Number.isFinite(y)) runs.at(-1).push([toX(x), toY(y)]);
    else runs.push([]);
  }
  return runs
    .filter((run) => run.length > 0)
    .flatMap((run) => {
      const d = `M${run.map((point) => point.map((pixel) => pixel.toFixed(1))).join("L")}`;
      const dotted = points.length <= MOST_DOTS || run.length === 1 ? run : [];
      return [
        isAlone && svg("path", { class: "area", d: `${d}V${toY(0)}H${run[0][0]}Z` }),
        svg("path", { class: "line", d }),
        ...dotted.map(([cx, cy]) => svg("circle", { class: "mark", cx, cy, r: 2.5 })),
      ];
    });
}

/** Shows the exact values nearest to the pointer. */
function followPointer(canvas, tip, cursor, series, toX) {
  const points = series.flatMap(({ points }) => points);
  canvas.onpointermove = (event) => {
    const { left, width } = canvas.getBoundingClientRect();
    const distance = ({ x }) => Math.abs(toX(x) - (event.clientX - left));
    const nearest = points.reduce((best, point) =>
      distance(point) < distance(best) ? point : best,
    );
    const values = series.flatMap(({ name, points }, index) => {
      const point = points.find(({ x }) => x === nearest.x);
      return point ? [keyed(index, name, point.value)] : [];
    });
    const x = toX(nearest.x);
    tip.replaceChildren(html("div", { class: "muted clipped" }, nearest.label), ...values);
    Object.assign(
      tip.style,
      x < width / 2
        ? { left: `${x + 26}px`, right: "" }
        : { left: "", right: `${width - x + 26}px` },
    );
    tip.hidden = false;
    cursor.setAttribute("transform", `translate(${x})`);
    cursor.setAttribute("visibility", "visible");
  };
  canvas.onpointerleave = () => {
    tip.hidden = true;
    cursor.setAttribute("visibility", "hidden");
  };
}

function plot(canvas, tip, kind, series) {
  const { width, height } = canvas.getBoundingClientRect();
  const points = series.flatMap(({ points }) => points);
  canvas.replaceChildren();
  if (width === 0 || points.length === 0) return;
  const [left, right, top, bottom] = [
    MARGIN.left,
    width - MARGIN.right,
    MARGIN.top,
    height - MARGIN.bottom,
  ];
  const xRange = kind === "bars" ? [-0.5, points.length - 0.5] : extent(points.map(({ x }) => x));
  const yTicks = numberTicks(...extent([0, ...points.map(({ y }) => y)]), 4);
  const [toX, toY] = [scale(xRange, left, right), scale(extent(yTicks), bottom, top)];

  for (const y of yTicks) {
    canvas.append(
      svg("line", {
        class: "rule",
        x1: left,
        x2: right,
        y1: Math.round(toY(y)) + 0.5,
        y2: Math.round(toY(y)) + 0.5,
      }),
      svg("text", { x: left - 8, y: toY(y) + 4, "text-anchor": "end" }, compact(y)),
    );
  }
  for (const [x, label] of xTicks(kind, points, xRange, right - left)) {
    const centre = Math.min(toX(x), width - (label.length * CHARACTER_WIDTH) / 2);
    canvas.append(svg("text", { x: centre, y: height - 6, "text-anchor": "middle" }, label));
  }
  const cursor = svg("line", { class: "cursor", y1: top, y2: bottom, visibility: "hidden" });
  canvas.append(cursor);
  const marks = kind === "bars" ? bars : lines;
  series.forEach((one, index) =>
    canvas.append(svg("g", { style: colour(index) }, marks(one, toX, toY, series.length === 1))),
  );
  followPointer(canvas, tip, cursor, series, toX);
}

/** Null if the result has nothing to plot. Measures differ in scale, so one is shown at a time. */
export function chart(columns, rows) {
  const axes = chooseAxes(columns, rows);
  if (!axes) return null;
  const canvas = svg("svg", { role: "img" });
  const [caption, legend, tip] = [
    aside(""),
    html("div", { class: "legend" }),
    html("div", { class: "tip", hidden: "" }),
  ];
  const buttons = axes.measures.map((measure) =>
    html("button", { class: "quiet", click: () => choose(measure) }, columns[measure].name),
  );
  let shown = [];

  function choose(measure) {
    const { series, omission } = seriesOf(axes, measure, columns, rows);
    shown = series;
    buttons.forEach((button, index) =>
      button.setAttribute("aria-pressed", axes.measures[index] === measure),
    );
    caption.textContent = `${columns[measure].name} by ${columns[axes.x].name}${omission}`;
    canvas.setAttribute("aria-label", caption.textContent);
    legend.replaceChildren(
      ...(axes.split < 0 ? [] : series.map(({ name }, index) => keyed(index, name))),
    );
    plot(canvas, tip, axes.kind, shown);
  }

  const varies = (measure) => rows.some((row) => row[measure] !== rows[0][measure]);
  choose(axes.measures.find(varies) ?? axes.measures[0]);
  const choices =
    buttons.length > 1 &&
    html("div", { class: "measures", role: "group", "aria-label": "Measure" }, buttons);
  const card = html(
    "section",
    { class: "card chart" },
    heading("Chart", caption, choices),
    canvas,
    legend,
    tip,
  );
  new ResizeObserver(() => plot(canvas, tip, axes.kind, shown)).observe(card);
  return card;
}
