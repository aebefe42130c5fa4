# Sells tokens of a service with OpenAI's or Anthropic's API. docs/costs.md walks through it.
listen: 127.0.0.1:${PORT:-8085}
admin:
  listen: 127.0.0.1:${ADMIN_PORT:-7777}

keys:
  bearer: true  # OpenAI's clients send the key so, and Anthropic's in X-API-Key

plans:
  free: {quota: 20000, window: day}
  pro:
    - {rate: 400000/m}
    - {quota: 50000000, window: month}
    - {concurrency: 50}
  prepaid:
    - {credits: true}
    - {concurrency: 50}

services:
  - name: llm
    uri: ${LLM_URL:-http://127.0.0.1:8000}
    timeoutSeconds: 600
    routes:
      - {path: /v1/chat/completions, auth: required, cost: {reserve: 4000, from: usage}}
      - {path: /v1/responses, auth: required, cost: {reserve: 4000, from: usage}}
      - {path: /v1/messages, auth: required, cost: {reserve: 4000, from: usage}}
      - {path: /v1/models, auth: required, exempt: true}
