"use strict";
/* exported accountPanel */

// A plugin for Swagger UI. While the reader has authorized a key, it shows that key's account.
function accountPanel({ selfService, keyHeader }, currentKey) {
  const panel = document.getElementById("account");
  const make = (tag, ...children) => {
    const made = document.createElement(tag);
    made.append(...children);
    return made;
  };
  const count = (number) => number.toLocaleString("en");
  const row = (tag, ...cells) => make("tr", ...cells.map((cell) => make(tag, cell)));

  function describe({ consumer, plan, balance, limits, month, usage }) {
    const total = (name) => count(usage.reduce((sum, day) => sum + day[name], 0));
    const counted = limits.filter((each) => each.limit !== "credits");
    const wholeAt = (seconds) => new Date(Date.now() + 1000 * seconds).toLocaleString();
    return [
      make("h2", `${consumer}, on the plan ${plan}`),
      make("p", `Used since ${month.from}: ${total("units")} units in ${total("requests")} requests.`,
        Number.isFinite(balance) ? ` Balance: ${count(balance)}.` : ""),
      make("table", row("th", "Limit", "Left", "Whole again"), ...counted.map((each) =>
        row("td", each.limit + (each.shadow ? " (not enforced)" : ""), count(each.remaining),
          each.resetSeconds ? wholeAt(each.resetSeconds) : ""))),
    ];
  }

  async function read(key) {
    try {
      const reply = await fetch(location.origin + selfService, { headers: { [keyHeader]: key } });
      const body = await reply.json();
      return reply.ok ? describe(body) : [make("p", `Your account: ${body.detail}`)];
    } catch (error) {
      return [make("p", `Your account could not be loaded: ${error.message}`)];
    }
  }

  async function refresh() {
    const key = selfService && currentKey();
    const content = key ? await read(key) : [];
    if (!key || key === currentKey()) { // or else the reader has changed it since
      panel.replaceChildren(...content);
      panel.hidden = !key;
    }
  }

  const thenRefresh = (action) => (...values) => {
    setTimeout(refresh);
    return action(...values);
  };
  return () => ({
    statePlugins: {
      auth: { wrapActions: { authorize: thenRefresh, logout: thenRefresh } },
      spec: { wrapActions: { setResponse: thenRefresh } },
    },
  });
}
