// The page's tables. What the API says enters the page as text nodes alone.

import { isSilent, outcomes } from "./traffic.js";

const mostServices = 100;
const mostLines = 10; // in one cell

export function element(name, className, ...children) {
  const made = document.createElement(name);
  made.className = className;
  made.append(...children);
  return made;
}

export function formatNumber(value) {
  return value?.toLocaleString("en", { maximumFractionDigits: value < 10 ? 1 : 0 }) ?? "–";
}

function formatSeconds(seconds) {
  const units = [[86400, "days"], [3600, "h"], [60, "min"]];
  const [size, unit] = units.find(([each]) => seconds >= 2 * each) ?? [1, "s"];
  return `${Math.floor(seconds / size)} ${unit}`;
}

export const note = (text) => element("p", "note", text);
const state = (problem, otherwise) => element("span", problem ? "bad" : "good", problem ?? otherwise);

function table(headings, rows) {
  const row = (kind, cells) => element("tr", "", ...cells.map((cell) => element(kind, "", cell)));
  return element("table", "", row("th", headings), ...rows.map((cells) => row("td", cells)));
}

function lines(items) {
  const more = items.length > mostLines ? [note(`and ${items.length - mostLines} more`)] : [];
  return element("div", "", ...items.slice(0, mostLines).map((it) => element("div", "", it)), ...more);
}

// It changes colour as little is left.
function gauge(left, whole, text) {
  const meter = Object.assign(document.createElement("meter"),
    { max: whole, low: whole * 0.1, high: whole * 0.3, optimum: whole, value: left });
  return element("span", "", meter, text);
}

export function nodesView(nodes, traffic) {
  const name = ({ id, report }) => (report ? `${report.host} (${report.listen})` : id);
  const rows = [...nodes].sort((a, b) => name(a).localeCompare(name(b))).map((node) => {
    const problem = node.report ? node.report.problem : "its report is of a newer format";
    return [
      element("span", "", name(node), element("span", "note", node.self ? " this node" : "")),
      state(isSilent(node) ? `silent for ${formatSeconds(node.ageSeconds)}` : problem, "serving"),
      node.report?.version ?? "–",
      node.report ? formatSeconds(node.report.uptimeSeconds) : "–",
      ...outcomes.map((outcome) => formatNumber(traffic.ratesOf(node)?.[outcome])),
    ];
  });
  return [table(["Node", "State", "Version", "Up for", "Allowed/s", "Refused/s", "Failed/s"], rows)];
}

export function redisView({ shards, problem }) {
  const rows = shards.map(({ endpoint, up }) =>
    [endpoint || "not named yet", state(up ? null : "unreachable", "reachable")]);
  return [table(["Primary", "From this node"], rows), ...problem ? [element("p", "bad", problem)] : []];
}

function instanceLine({ uri, secondsLeft, ttlSeconds, problem }, fixed) {
  const time = secondsLeft === null
    ? element("span", "note", fixed ? "fixed" : "time left unknown")
    : gauge(secondsLeft, ttlSeconds, `${formatSeconds(secondsLeft)} left`);
  return element("span", "", time, ` · ${uri} `, element("span", "bad", problem ?? ""));
}

function costText(cost) {
  if (cost?.reserve) return `, reserve ${cost.reserve}`;
  return cost > 1 ? `, cost ${cost}` : "";
}

function routeLine(route) {
  return typeof route === "string"
    ? route
    : `${route.methods ?? ""} ${route.path}${costText(route.cost)}`;
}

export function servicesView(services, filter) {
  const isTroubled = (service) => [service, ...service.instances].some((each) => each.problem);
  const matching = services
    .filter((service) => service.name.toLowerCase().includes(filter.trim().toLowerCase()))
    .sort((a, b) => isTroubled(b) - isTroubled(a));
  if (!matching.length) {
    return [note(services.length ? "No service has such a name." : "No service is registered.")];
  }
  const rows = matching.slice(0, mostServices).map((service) => [
    service.name,
    state(service.problem, service.overridden ? "routed, with an override" : "routed"),
    lines(service.routes.map(routeLine)),
    lines(service.instances.map((instance) => instanceLine(instance, service.fixed))),
    service.docs?.state ?? "–",
  ]);
  const more = matching.length - rows.length;
  return [table(["Service", "State", "Routes", "Instances", "OpenAPI"], rows),
    ...more ? [note(`and ${formatNumber(more)} more: use the filter`)] : []];
}

function limitLine({ limit, capacity, remaining, resetSeconds }) {
  if (limit === "credits") return element("span", "", `${formatNumber(remaining)} credits left`);
  const reset = remaining < capacity && resetSeconds ? `, full in ${formatSeconds(resetSeconds)}` : "";
  return element("span", "",
    gauge(remaining, capacity, `${formatNumber(remaining)} of ${formatNumber(capacity)} left`),
    element("span", "note", ` · ${limit}${reset}`));
}

export function consumersView(consumers) {
  if (!consumers.length) {
    return [note("No issued key has been used today.")];
  }
  const rows = consumers.map(({ consumer, plan, requests, units, limits }) =>
    [consumer, plan, formatNumber(requests), formatNumber(units), lines(limits.map(limitLine))]);
  return [table(["Consumer", "Plan", "Requests", "Units", "Limits"], rows)];
}
