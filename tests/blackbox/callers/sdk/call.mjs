// node call.mjs URL KEY: makes each kind of call with the official clients, as they come, and prints
// the tokens that each saw, or its error.

import Anthropic from "@anthropic-ai/sdk";
import OpenAI from "openai";

const [url, apiKey] = process.argv.slice(2);
const openai = new OpenAI({ baseURL: `${url}/v1`, apiKey });
const anthropic = new Anthropic({ baseURL: url, apiKey });
const withBothHeaders = new Anthropic({ baseURL: url, apiKey, defaultHeaders: { Authorization: `Bearer ${apiKey}` } });
const ask = { model: "any", max_tokens: 100, messages: [{ role: "user", content: "Hello" }] };
const streamed = { stream: true, stream_options: { include_usage: true } };

async function last(stream) {
  let found;
  for await (const event of await stream) found = event;
  return found;
}

const sum = ({ usage }) => Object.values(usage).reduce((total, count) => total + count);
const calls = [
  async () => (await openai.chat.completions.create(ask)).usage.total_tokens,
  async () => (await last(openai.chat.completions.create({ ...ask, ...streamed }))).usage.total_tokens,
  async () => (await openai.responses.create({ input: "Hello" })).usage.total_tokens,
  async () => (await last(openai.responses.create({ input: "Hello", stream: true }))).response.usage.total_tokens,
  async () => sum(await anthropic.messages.create(ask)),
  async () => sum(await withBothHeaders.messages.stream(ask).finalMessage()),
];

const results = [];
for (const call of calls) results.push(await call().catch((error) => error.message));
console.log(JSON.stringify(results));
