"""Many event streams at once, with both of their ends."""

import contextlib
import socket

EVENT = b"data: 1\n\n"


class OpenStreams:
    """Register `uri`, and then open streams through the gateway."""

    def __init__(self, stack: contextlib.ExitStack) -> None:
        self._stack = stack
        self._listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        self._listener.settimeout(10)
        self._ends: list[tuple[socket.socket, socket.socket]] = []
        self.uri = f"http://127.0.0.1:{self._listener.getsockname()[1]}"

    def open(self, port: int, path: str, count: int) -> None:
        for _ in range(count):
            caller = self._stack.enter_context(socket.create_connection(("127.0.0.1", port), 10))
            caller.sendall(f"GET {path} HTTP/1.1\r\nHost: bench\r\n\r\n".encode())
            service = self._stack.enter_context(self._listener.accept()[0])
            service.recv(4096)
            service.sendall(b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n\r\n")
            caller.recv(4096)
            self._ends.append((service, caller))

    def count_cut(self) -> int:
        whole = 0
        for service, caller in self._ends:
            with contextlib.suppress(OSError):
                service.sendall(EVENT)
                whole += EVENT in caller.recv(4096)
        return len(self._ends) - whole
