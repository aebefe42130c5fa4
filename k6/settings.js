// What is tested, from the environment. docs/testing.md describes each name.

function positive(name, otherwise) {
  const value = Number(__ENV[name] ?? otherwise);
  if (!(value > 0 && Number.isFinite(value))) {
    throw new Error(`${name} must be a number above zero, not "${__ENV[name]}"`);
  }
  return value;
}

function list(name, otherwise) {
  return (__ENV[name] || otherwise).split(",").map((item) => item.trim()).filter(Boolean);
}

function plan(name, defaultRate, defaultKey) {
  const rate = positive(`${name}_RATE`, defaultRate);
  return { rate, burst: positive(`${name}_BURST`, rate), key: __ENV[`${name}_KEY`] ?? defaultKey };
}

function route(text) {
  const [, path, cost] = /^(\/.*)=([1-9]\d*)$/.exec(text) ?? [];
  if (!path) {
    throw new Error(`WEIGHTS must list PATH=COST, not "${text}"`);
  }
  return { path, cost: Number(cost) };
}

export const baseUrls = list("BASE_URL", "http://127.0.0.1:8085").map((url) => url.replace(/\/+$/, ""));
export const keyHeader = __ENV.KEY_HEADER || "X-API-Key";
export const chosen = list("SCENARIOS", "free,pro,enterprise,weights,spike");
export const seconds = positive("DURATION_SECONDS", 15);
export const p99Ms = positive("P99_MS", 5);

export const plainRoutes = [{ path: __ENV.TARGET_PATH || "/api/resource", cost: 1 }];
export const weightedRoutes = list("WEIGHTS", "/products=1,/products/1=2,/products/1/reviews=5").map(route);

export const free = plan("FREE", 10, "");
export const pro = plan("PRO", 50, "pro_k6");
export const enterprise = plan("ENTERPRISE", 500, "enterprise_k6");
