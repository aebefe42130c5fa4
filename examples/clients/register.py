#!/usr/bin/env python3
"""Keeps a service registered with Headgate until SIGTERM or Ctrl-C."""

import json
import os
import signal
import sys
import threading
from http.client import HTTPException
from urllib.error import HTTPError
from urllib.parse import urlencode
from urllib.request import Request, urlopen

NAME = "shop"
ROUTES = ["/products/**"]
ADMIN = os.environ.get("HEADGATE_ADMIN", "http://127.0.0.1:7777")
TOKEN = os.environ.get("HEADGATE_REGISTRATION_TOKEN", "")
URI = os.environ.get("SERVICE_URI", "http://localhost:3000")
TTL_SECONDS = int(os.environ.get("TTL_SECONDS", "30"))


def call(method: str, path: str, body: object = None) -> None:
    """A failure is only logged: the next heartbeat is the retry."""
    request = Request(ADMIN + path, json.dumps(body).encode() if body else None, method=method,
                      headers={"Content-Type": "application/json",
                               "Authorization": f"Bearer {TOKEN}"})
    try:
        urlopen(request, timeout=5).close()
    except HTTPError as refusal:
        print(f"headgate: {refusal.read().decode()}", file=sys.stderr)
    except (OSError, HTTPException) as error:
        print(f"headgate: {error}", file=sys.stderr)


def stay_registered(stop: threading.Event) -> None:
    """In a service, run this in a thread once the service listens.

    Run it once for each URI. Where workers share a port, as gunicorn's do, each one that stops
    would remove the whole instance: run this file beside the server instead.
    """
    registration = {"name": NAME, "uri": URI, "routes": ROUTES, "ttlSeconds": TTL_SECONDS}
    while not stop.is_set():
        call("POST", "/internal/service", registration)
        stop.wait(TTL_SECONDS / 3)
    call("DELETE", f"/internal/service/{NAME}?" + urlencode({"uri": URI}))


if __name__ == "__main__":
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    stay_registered(stop)
