// Charts in SVG. Everything is placed in per cent, so nothing is redrawn when the page is resized.

import { el, svg } from "./dom.js";

const pc = (share) => `${(100 * share).toFixed(3)}%`;
const MOST_CUT_DOTS = 40;
const reading = new WeakMap(); // by host: the index whose values are shown, so that a redraw shows them again

// Draws into `host`. `marks(y)` gives the shapes, where `y` maps a value to its share of the height from the top.
// `tip(index)` gives a title, then [label, value] pairs. The pointer or the arrow keys choose the index.
export function chart(host, { name, size, values, lines = 4, axis, across, marks, tip }) {
  const ticks = roundTicks(Math.min(0, ...values), Math.max(0, ...values), lines);
  const y = (value) => (ticks.at(-1) - value) / (ticks.at(-1) - ticks[0]);
  const rules = ticks.map((tick) => rule(y(tick), tick ? "grid" : "grid zero"));
  const plot = el("div", { class: "plot" }, svg("svg", { "aria-hidden": "true" }, rules, marks(y)));
  const labelled = [...new Set([0.1, 0.5, 0.9].map((share) => Math.floor(share * size)))];
  const labels = [
    ...ticks.map((tick) => el("span", { class: "y", style: { top: pc(y(tick)) } }, axis(tick))),
    ...labelled.map((at) => el("span", { class: "x", style: { left: pc((at + 0.5) / size) } }, across(at))),
  ];
  plot.append(el("div", { "aria-hidden": "true" }, labels));
  host.replaceChildren(plot);
  host.tabIndex = 0;
  host.role = "group";
  host.ariaLabel = `${name}. The arrow keys read the values.`;
  follow(host, plot, size, tip);
}

export function bars(values, y, kind) {
  return values.flatMap((value, at) => {
    if (!value) return [];
    const place = { x: pc((at + 0.14) / values.length), width: pc(0.72 / values.length) };
    const extent = { y: pc(Math.min(y(value), y(0))), height: pc(Math.max(0.004, Math.abs(y(value) - y(0)))) };
    return svg("rect", { ...place, ...extent, rx: 1.5, class: typeof kind === "string" ? kind : kind(value) });
  });
}

// `points` are [tokens before, tokens after, whether the cut moved], one for each request.
export function sawtooth(points, y) {
  const x = (at) => (at + 0.5) / points.length;
  const shapes = ["before", "after"].flatMap((kind, column) => {
    const heights = points.map((point) => y(point[column]));
    const corners = points.length === 1 ? [`0,${heights[0]}`, `1,${heights[0]}`] : heights.map((h, at) => `${x(at)},${h}`);
    const [left, right] = points.length === 1 ? [0, 1] : [x(0), x(points.length - 1)];
    return [
      svg("polygon", { class: `area ${kind}`, points: `${left},1 ${corners.join(" ")} ${right},1` }),
      svg("polyline", { class: `line ${kind}`, points: corners.join(" ") }),
    ];
  });
  const cuts = points.flatMap(([, , isCut], at) => (isCut ? [at] : []));
  const dot = (at) => svg("circle", { class: "cut", cx: pc(x(at)), cy: pc(y(points[at][1])) });
  const tick = (at) => svg("line", { class: "cut", x1: pc(x(at)), x2: pc(x(at)), y1: "100%", y2: "97%" });
  const marks = cuts.map(cuts.length > MOST_CUT_DOTS ? tick : dot); // many dots would hide the line
  return svg("g", {}, svg("svg", { viewBox: "0 0 1 1", preserveAspectRatio: "none" }, shapes), marks);
}

// The most tokens to show. A long history would flatten the teeth, so past this many times their height it runs off.
export const sawtoothTop = (points, times) =>
  Math.min(Math.max(...points.flat()), times * Math.max(...points.map(([, after]) => after))) || 1;

export const rule = (share, kind) => svg("line", { class: kind, x1: 0, x2: "100%", y1: pc(share), y2: pc(share) });

function roundTicks(low, high, lines) {
  const rough = (high - low || lines) / lines;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = [1, 2, 2.5, 5, 10].map((n) => n * power).find((n) => n >= rough);
  const first = Math.floor(low / step);
  const last = Math.max(first + 1, Math.ceil(high / step));
  return Array.from({ length: last - first + 1 }, (_, n) => (first + n) * step);
}

function follow(host, plot, size, tip) {
  const cursor = el("div", { class: "cursor", hidden: "", style: { width: pc(1 / size) } });
  const box = el("div", { class: "tip", role: "status" });
  plot.append(cursor, box);
  let current = size - 1;
  const show = (index) => {
    current = Math.max(0, Math.min(size - 1, index));
    reading.set(host, current);
    const [title, ...pairs] = tip(current);
    const middle = (current + 0.5) / size;
    box.replaceChildren(el("b", {}, title), ...pairs.flat().map((text) => el("span", {}, text)));
    Object.assign(box.style, { left: pc(middle), translate: `${pc(-middle)} 0` });
    cursor.style.left = pc(current / size);
    cursor.hidden = false;
  };
  const hide = () => {
    reading.delete(host);
    box.replaceChildren();
    cursor.hidden = true;
  };
  if (reading.has(host)) show(reading.get(host));
  host.onpointermove = host.onpointerdown = (event) => {
    const { left, width } = plot.getBoundingClientRect();
    show(Math.floor(((event.clientX - left) / width) * size));
  };
  host.onpointerleave = (event) => event.pointerType === "mouse" && hide();
  host.onfocus = () => show(current);
  host.onblur = host.onpointercancel = hide; // a touch that turns into a scroll is cancelled
  host.onkeydown = (event) => {
    const index = { ArrowLeft: current - 1, ArrowRight: current + 1, Home: 0, End: size }[event.key];
    if (event.key === "Escape") hide();
    if (index === undefined) return;
    event.preventDefault();
    show(index);
  };
}
