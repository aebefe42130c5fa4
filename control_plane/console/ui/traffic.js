// Turns the nodes' running totals into rates and percentiles.

export const outcomes = ["allowed", "refused", "failed"];
export const historySeconds = 300;

// A node reports each second; one that has missed several no longer counts.
export const isSilent = (node) => node.ageSeconds > 5;

const total = (traffic) => outcomes.reduce((sum, outcome) => sum + traffic[outcome], 0);

// A second's worth of what happened between two reports of one node. Null if nginx was away or
// started again.
function ratesBetween(before, after) {
  if (!before.traffic || !after.traffic || total(after.traffic) < total(before.traffic)) {
    return null;
  }
  const seconds = after.uptimeSeconds - before.uptimeSeconds;
  // `allowed` falls when requests fail that were admitted earlier.
  const rate = (from, to) => Math.max(to - from, 0) / seconds;
  const { boundsSeconds, counts } = after.traffic.latency;
  const within = counts.map((count, i) => rate(before.traffic.latency.counts[i], count));
  return {
    ...Object.fromEntries(outcomes.map((o) => [o, rate(before.traffic[o], after.traffic[o])])),
    buckets: within.map((count, i) => ({
      boundMs: (boundsSeconds[i] ?? Infinity) * 1000,
      rate: count - (within[i - 1] ?? 0),
    })),
  };
}

// The bound of the bucket that holds this share of the requests. Null without any.
function percentile(buckets, share) {
  const used = buckets.filter((bucket) => bucket.rate > 0).sort((a, b) => a.boundMs - b.boundMs);
  let left = share * used.reduce((sum, bucket) => sum + bucket.rate, 0);
  return used.find((bucket) => (left -= bucket.rate) <= 0)?.boundMs ?? null;
}

export class Traffic {
  #nodes = new Map(); // by id: the latest report, and the rates that led to it
  points = []; // of the whole fleet, oldest first; a value is null where it is not known

  ratesOf(node) {
    return this.#nodes.get(node.id)?.rates ?? null;
  }

  add(nodes, seconds) {
    const heard = nodes.filter((node) => node.report && !isSilent(node));
    this.#nodes = new Map(heard.map(({ id, report }) => {
      const known = this.#nodes.get(id);
      if (known && known.report.uptimeSeconds >= report.uptimeSeconds) {
        return [id, known];
      }
      return [id, { report, rates: known && ratesBetween(known.report, report) }];
    }));

    const rates = heard.map((node) => this.ratesOf(node)).filter(Boolean);
    const buckets = rates.flatMap((each) => each.buckets);
    const point = { seconds, median: percentile(buckets, 0.5), p99: percentile(buckets, 0.99) };
    for (const outcome of outcomes) {
      point[outcome] = rates.length ? rates.reduce((sum, each) => sum + each[outcome], 0) : null;
    }
    this.points = [...this.points.filter((old) => old.seconds >= seconds - historySeconds), point];
  }
}
