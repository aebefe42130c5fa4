// A line chart of the last minutes, with each line's latest value above it.

import { element, formatNumber } from "./tables.js";
import { historySeconds } from "./traffic.js";

const margin = { left: 48, right: 12, top: 10, bottom: 22 };
const longestGapSeconds = 10;

function shape(name, attributes, text = "") {
  const made = document.createElementNS("http://www.w3.org/2000/svg", name);
  Object.entries(attributes).forEach(([key, value]) => made.setAttribute(key, value));
  made.textContent = text;
  return made;
}

// The next of 2, 4, 6, 10, 20, 40 and so on, whose halves are round too.
function roundUp(value) {
  const magnitude = 10 ** Math.floor(Math.log10(Math.max(value, 1)));
  return [2, 4, 6, 10].map((step) => step * magnitude).find((top) => top >= value);
}

// The line breaks where a value or a stretch of time is missing. Infinity runs along the top.
function pathOf(points, name, x, y) {
  return points.map((point, i) => {
    if (point[name] === null) {
      return "";
    }
    const last = points[i - 1];
    const joined = last && last[name] !== null && point.seconds - last.seconds <= longestGapSeconds;
    return `${joined ? "L" : "M"}${x(point.seconds).toFixed(1)} ${y(point[name]).toFixed(1)}h0`;
  }).join("");
}

// `lines` maps a member of the points to the class that colours it.
export function drawChart(section, points, lines) {
  const svg = section.querySelector("svg");
  const { width, height } = svg.getBoundingClientRect();
  const latest = points.at(-1);
  const minutes = Math.ceil((latest.seconds - points[0].seconds) / 60) || 1;
  const span = Math.min(minutes * 60, historySeconds);
  const values = points.flatMap((point) => Object.keys(lines).map((name) => point[name]));
  const top = roundUp(Math.max(0, ...values.filter(Number.isFinite)));

  const [right, bottom] = [width - margin.right, height - margin.bottom];
  const x = (seconds) => right - (right - margin.left) * (latest.seconds - seconds) / span;
  const y = (value) => bottom - (bottom - margin.top) * Math.min(value / top, 1);
  svg.replaceChildren(
    ...[0, top / 2, top].flatMap((value) => [
      shape("line", { x1: margin.left, x2: right, y1: y(value), y2: y(value) }),
      shape("text", { x: margin.left - 6, y: y(value) + 4, "text-anchor": "end" },
        value.toLocaleString("en", { notation: "compact" })),
    ]),
    shape("text", { x: margin.left, y: height - 4 }, `${span / 60} min ago`),
    shape("text", { x: right, y: height - 4, "text-anchor": "end" }, "now"),
    ...Object.entries(lines).reverse().map(([name, tone]) =>
      shape("path", { class: tone, d: pathOf(points, name, x, y) })),
  );
  section.querySelector(".legend").replaceChildren(...Object.entries(lines).map(([name, tone]) =>
    element("span", tone, element("b", "", formatNumber(latest[name])), ` ${name}`)));
}
