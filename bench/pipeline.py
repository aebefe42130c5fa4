"""Pipelined requests, which are quick enough for a million."""

import contextlib
import socket
from collections.abc import Iterable
from itertools import islice

CONNECTIONS = 16


def send_all(port: int, requests: Iterable[tuple[str, str]],
             connections: int = CONNECTIONS) -> None:
    """Each is a path and its header lines, and has to get 200."""
    remaining = iter(requests)
    with contextlib.ExitStack() as stack:
        clients = [stack.enter_context(socket.create_connection(("127.0.0.1", port)))
                   for _ in range(connections)]
        while batches := [(c, batch) for c in clients if (batch := list(islice(remaining, 50)))]:
            for client, batch in batches:
                client.sendall("".join(f"HEAD {path} HTTP/1.1\r\nHost: x\r\n{lines}\r\n"
                                       for path, lines in batch).encode())
            for client, batch in batches:
                replies = b""
                while replies.count(b"\r\n\r\n") < len(batch):
                    replies += client.recv(1 << 20)
                if replies.count(b"HTTP/1.1 200") != len(batch):
                    raise RuntimeError(f"a request failed: {replies[:300]!r}")
