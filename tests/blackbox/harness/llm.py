"""A stand-in for a service with OpenAI's and Anthropic's APIs, whose costs a request can choose.

The query may have `tokens` (30 by default), `status`, `gzip`, and `hold`: the reply then waits for
`release`, before its header or, in a stream, before its usage.
"""

import gzip
import json
import threading
from urllib.parse import parse_qsl, urlsplit

from harness.service import Service

# What a model might say, to be taken for the reply's own usage.
TEXT = '"usage":{"total_tokens":1}\n\ndata: {"usage":{"total_tokens":1}}'
PROMPT = 10


def event(data, name=None):
    text = data if isinstance(data, str) else json.dumps(data)
    return ((f"event: {name}\n" if name else "") + f"data: {text}\n\n").encode()


def typed(name, **members):
    return event({"type": name, **members}, name)


def chat(tokens, asked):
    """The whole reply, the events before the usage, and the rest."""
    usage = {"prompt_tokens": PROMPT, "completion_tokens": tokens - PROMPT, "total_tokens": tokens}
    message = {"role": "assistant", "content": TEXT}
    wants_usage = asked.get("stream_options", {}).get("include_usage")
    return ({"choices": [{"index": 0, "message": message}], "usage": usage},
            event({"choices": [{"index": 0, "delta": message}], "usage": None}),
            (event({"choices": [], "usage": usage}) if wants_usage else b"") + event("[DONE]"))


def responses(tokens, _asked):
    usage = {"input_tokens": PROMPT, "output_tokens": tokens - PROMPT, "total_tokens": tokens}
    whole = {"object": "response", "usage": usage, "output": [
        {"type": "message", "content": [{"type": "output_text", "text": TEXT}]}]}
    return (whole, typed("response.created", response={"usage": None})
            + typed("response.output_text.delta", delta=TEXT),
            typed("response.completed", response=whole))


def messages(tokens, _asked):
    prompt = {"input_tokens": PROMPT - 5, "cache_creation_input_tokens": 3,
              "cache_read_input_tokens": 2}
    output = {"output_tokens": tokens - PROMPT}
    message = {"type": "message", "role": "assistant", "content": []}
    return ({**message, "content": [{"type": "text", "text": TEXT}], "usage": prompt | output},
            typed("message_start", message={**message, "usage": {**prompt, "output_tokens": 1}})
            + typed("content_block_start", index=0, content_block={"type": "text", "text": ""})
            + typed("content_block_delta", index=0, delta={"type": "text_delta", "text": TEXT}),
            typed("content_block_stop", index=0)
            + typed("message_delta", delta={"stop_reason": "end_turn"}, usage=output)
            + typed("message_stop"))


APIS = {"/v1/chat/completions": chat, "/v1/responses": responses, "/v1/messages": messages}
STREAMED = {"stream": True, "stream_options": {"include_usage": True}}


class Llm(Service):
    """It also has /search, whose `cost` in the query comes back as X-Cost."""

    def __init__(self):
        super().__init__("llm", dict.fromkeys([*APIS, "/search"], self._answer))
        self.release = threading.Event()
        self.headers = []  # of each request

    def stop(self):
        self.release.set()
        super().stop()

    def _answer(self, handler):
        url = urlsplit(handler.path)
        query = dict(parse_qsl(url.query, keep_blank_values=True))
        asked = json.loads(handler.read_body() or "{}")
        self.headers.append(handler.headers)
        whole, first, rest = APIS.get(url.path, chat)(int(query.get("tokens", 30)), asked)
        if asked.get("stream"):
            return self._stream(handler, first, rest, "hold" in query)
        if "hold" in query:
            self.release.wait(60)
        body, headers = json.dumps(whole).encode(), {"Content-Type": "application/json"}
        if "gzip" in query:
            body, headers["Content-Encoding"] = gzip.compress(body), "gzip"
        if "cost" in query:
            headers["X-Cost"] = query["cost"]
        handler.reply(body, int(query.get("status", 200)), headers)

    def _stream(self, handler, first, rest, holds):
        def send(data):
            for start in range(0, len(data), 7):  # so that names and numbers are cut
                piece = data[start:start + 7]
                handler.wfile.write(b"%x\r\n%s\r\n" % (len(piece), piece))

        handler.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n"
                            b"Transfer-Encoding: chunked\r\n\r\n")
        send(first)
        if holds:
            self.release.wait(60)
        send(rest)
        handler.wfile.write(b"0\r\n\r\n")


def open_stream(connection, headers=None, query="hold"):
    """The response, of which the first event has come if it is a 200."""
    connection.http.request("POST", "/v1/chat/completions?" + query, json.dumps(STREAMED),
                            headers or {})
    response = connection.http.getresponse()
    assert response.status != 200 or response.readline().startswith(b"data: ")
    return response
