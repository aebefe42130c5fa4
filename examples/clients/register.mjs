// Keeps a service registered with Headgate until SIGTERM or Ctrl-C. Node.js 18 or later.

import { setTimeout as sleep } from "node:timers/promises";

const name = "shop";
const routes = ["/products/**"];
const admin = process.env.HEADGATE_ADMIN ?? "http://127.0.0.1:7777";
const token = process.env.HEADGATE_REGISTRATION_TOKEN ?? "";
const uri = process.env.SERVICE_URI ?? "http://localhost:3000";
const ttlSeconds = Number(process.env.TTL_SECONDS ?? 30);

// A failure is only logged: the next heartbeat is the retry.
async function call(method, path, body) {
  try {
    const reply = await fetch(admin + path, {
      method,
      headers: { "Content-Type": "application/json", Authorization: `Bearer ${token}` },
      body: JSON.stringify(body),
      signal: AbortSignal.timeout(5000),
    });
    const text = await reply.text();
    if (!reply.ok) {
      console.error(`headgate: ${text}`);
    }
  } catch (error) {
    console.error(`headgate: ${error.cause ?? error}`);
  }
}

// In a service, start this once the service listens.
async function stayRegistered(signal) {
  const registration = { name, uri, routes, ttlSeconds };
  while (!signal.aborted) {
    await call("POST", "/internal/service", registration);
    await sleep(ttlSeconds * 1000 / 3, null, { signal }).catch(() => {});
  }
  await call("DELETE", `/internal/service/${name}?${new URLSearchParams({ uri })}`);
}

const stop = new AbortController();
process.on("SIGINT", () => stop.abort()).on("SIGTERM", () => stop.abort());
await stayRegistered(stop.signal);
