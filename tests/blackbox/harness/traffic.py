"""Bounded traffic, and an upstream that shows what it received."""

import collections
import contextlib
import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from harness.client import Connection


def limited(arguments, path="/"):
    """A location that answers 200 to whatever these limits let through."""
    limits = "".join(f"headgate_limit {limit};" for limit in arguments.split(";"))
    return f"location {path} {{ {limits} empty_gif; }}"


def every(pause, lasting=float("inf")):
    """Paces a loop: it runs at once, and then after each pause until `lasting` seconds are over."""
    end = time.monotonic() + lasting
    yield
    while time.monotonic() < end:
        time.sleep(pause)
        yield


def concurrently(ports, count, path="/", clients=24):
    """Sends `count` requests, spread over the ports. Returns how often each status came."""
    def client(number):
        with contextlib.closing(Connection(ports[number % len(ports)])) as connection:
            return [connection.get(path).status for _ in range(number, count, clients)]

    with ThreadPoolExecutor(clients) as pool:
        return collections.Counter(s for part in pool.map(client, range(clients)) for s in part)


class Load:
    """Keeps a client busy on each port while the `with` block lasts, for at most a minute."""

    def __init__(self, ports, path="/", headers=None):
        self.statuses = []
        self._done = threading.Event()
        self._pool = ThreadPoolExecutor(len(ports))
        self._clients = [self._pool.submit(self._run, port, path, headers) for port in ports]

    def _run(self, port, path, headers):
        deadline = time.monotonic() + 60
        while not self._done.wait(0.001) and time.monotonic() < deadline:
            with contextlib.closing(Connection(port)) as connection:
                try:
                    self.statuses.append(connection.get(path, headers).status)
                except ConnectionError:
                    self.statuses.append("reset")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._done.set()
        self._pool.shutdown()
        for client in self._clients:
            client.result()


class Upstream(ThreadingHTTPServer):
    """Answers with the request's headers and body size. Paths under /hold wait for `release`."""

    daemon_threads = True
    request_queue_size = 256

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Echo)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.seen = []
        self.release = threading.Event()
        self.reply_headers = {}
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def handle_error(self, *_):
        """A client that has left is part of several tests."""

    def close(self):
        self.release.set()
        self.shutdown()
        self.server_close()


class _Echo(BaseHTTPRequestHandler):
    def do_GET(self):
        size = len(self.rfile.read(int(self.headers.get("Content-Length", 0))))
        self.server.seen.append(self.path)
        if self.path.startswith("/hold"):
            self.server.release.wait(60)
        headers = [[name.lower(), value] for name, value in self.headers.items()]
        body = json.dumps({"headers": headers, "size": size}).encode()
        self.send_response(200)
        for name, value in {"Content-Length": len(body), **self.server.reply_headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    do_POST = do_GET

    def log_message(self, *_):
        pass
