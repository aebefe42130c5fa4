"""Requests that stay open through a gateway: a WebSocket, an event stream and a slow POST."""

import contextlib
import queue
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

from harness.client import Connection
from harness.system import wait_until
from harness.websocket import WebSocket, echo


class Streams(contextlib.AbstractContextManager):
    """Gives the service /live/ws, /live/events and /live/upload, and opens each through `port`."""

    def __init__(self, port, service):
        self._events = queue.Queue()
        service.handlers.update({"/live/ws": echo, "/live/events": self._send_events})
        self._stack = contextlib.ExitStack()
        self._websocket = self._stack.enter_context(WebSocket(port, "/live/ws"))
        self._listener, self._uploader = (
            self._stack.enter_context(contextlib.closing(Connection(port))).http for _ in range(2))
        self._listener.request("GET", "/live/events")
        self._stream = self._listener.getresponse()
        self._uploader.putrequest("POST", "/live/upload")
        self._uploader.putheader("Content-Length", 2)
        self._uploader.endheaders(b"a")
        wait_until(lambda: ("POST", "/live/upload") in service.requests, "the upload begins")

    def _send_events(self, handler):
        handler.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n\r\n")
        while event := self._events.get():
            handler.wfile.write(event)
        handler.close_connection = True

    def assert_uncut(self):
        """Ends the upload, so call it once."""
        assert self._websocket.echoes()
        self._events.put(b"data: 1\n")
        assert self._stream.readline() == b"data: 1\n"
        self._uploader.send(b"b")
        reply = self._uploader.getresponse()
        assert reply.status == 200 and b'"length": 2' in reply.read()

    def __exit__(self, *_):
        self._events.put(None)
        self._stream.close()
        self._stack.close()


@contextlib.contextmanager
def keep_posting(gateway, path, keep_alive=True):
    """Busy clients, which must get only 200s. Afterwards the list has each one's requests."""
    done = threading.Event()

    def post_until_done():
        count = 0
        with gateway.connect() as client:
            while not done.is_set():
                headers = {} if keep_alive else {"Connection": "close"}
                assert client.request("POST", path, headers, b"x").status == 200
                count += 1
        return count

    counts = []
    with ThreadPoolExecutor(4) as pool:
        clients = [pool.submit(post_until_done) for _ in range(4)]
        try:
            yield counts
        finally:
            done.set()
    counts += [client.result() for client in clients]
    assert all(counts)


def send_get(port, path):
    """Returns the socket, without waiting for the reply."""
    client = socket.create_connection(("127.0.0.1", port), timeout=30)
    client.sendall(f"GET {path} HTTP/1.1\r\nHost: test\r\n\r\n".encode())
    return client
