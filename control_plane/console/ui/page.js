// Signs in, and keeps each section of the page up to date.

import { drawChart } from "./chart.js";
import { consumersView, nodesView, redisView, servicesView } from "./tables.js";
import { Traffic } from "./traffic.js";

// The token stays in this tab's storage, and leaves only in the Authorization header.
const tokenItem = "headgate-admin-token";
const patienceMs = 10000;

const byId = (id) => document.getElementById(id);
const show = (id, view) => byId(id).lastElementChild.replaceChildren(...view);

const problems = new Map(); // by path
let session; // aborted at sign-out
let services = [];

function setProblem(path, text) {
  problems.set(path, text);
  byId("problem").textContent = [...new Set(problems.values())].filter(Boolean).join(" ");
  byId("problem").hidden = !byId("problem").textContent;
}

function setSignedIn(signedIn) {
  document.querySelector("main").hidden = byId("sign-out").hidden = !signedIn;
  byId("sign-in").hidden = signedIn;
}

function signOut(reason = "") {
  session?.abort();
  sessionStorage.removeItem(tokenItem);
  services = [];
  document.querySelectorAll("section > :not(h2)").forEach((part) => part.replaceChildren());
  problems.clear();
  setProblem("", reason);
  setSignedIn(false);
  byId("token").focus();
}

// Asks again and again until the session ends. A slow answer is asked for less often, so that open
// pages cannot keep a large fleet's control plane busy.
async function follow(path, pauseMs, sections, onAnswer) {
  const { signal } = session;
  const headers = { Authorization: `Bearer ${sessionStorage.getItem(tokenItem)}` };
  while (!signal.aborted) {
    const began = performance.now();
    let problem = "";
    try {
      const reply = await fetch(path, {
        headers, cache: "no-store", signal: AbortSignal.any([signal, AbortSignal.timeout(patienceMs)]),
      });
      const body = await reply.json();
      if (reply.status === 401) {
        signOut("That is not the admin token.");
      } else if (reply.ok) {
        setSignedIn(true);
        onAnswer(body);
      } else {
        problem = `Out of date: ${body.detail}.`;
      }
    } catch (error) {
      problem = `The gateway does not answer (${error.message}). Trying again.`;
    }
    if (!signal.aborted) {
      setProblem(path, problem);
      sections.forEach((id) => byId(id).classList.toggle("stale", problem !== ""));
      const tookMs = performance.now() - began;
      await new Promise((resume) => setTimeout(resume, Math.min(pauseMs + 4 * tookMs, patienceMs)));
    }
  }
}

const showServices = () => show("services", servicesView(services, byId("filter").value));

function signIn() {
  session?.abort();
  session = new AbortController();
  setProblem("", "");
  const traffic = new Traffic();
  follow("/internal/status", 1000, ["requests", "latency", "nodes", "redis"], ({ nodes, redis }) => {
    traffic.add(nodes, Date.now() / 1000);
    drawChart(byId("requests"), traffic.points, { allowed: "good", refused: "warn", failed: "bad" });
    drawChart(byId("latency"), traffic.points, { median: "calm", p99: "deep" });
    show("nodes", nodesView(nodes, traffic));
    show("redis", redisView(redis));
  });
  follow("/internal/service", 2000, ["services"], (answer) => {
    services = answer;
    showServices();
  });
  follow("/internal/usage/busiest", 2000, ["consumers"], (consumers) => {
    show("consumers", consumersView(consumers));
  });
}

byId("sign-in").addEventListener("submit", (event) => {
  event.preventDefault();
  // fetch() would throw on some of these characters, and no token has any.
  sessionStorage.setItem(tokenItem, byId("token").value.trim().replace(/[^ -~]/gu, "?"));
  byId("token").value = "";
  signIn();
});
byId("sign-out").addEventListener("click", () => signOut());
byId("filter").addEventListener("input", showServices);

if (sessionStorage.getItem(tokenItem)) {
  signIn();
} else {
  signOut();
}
