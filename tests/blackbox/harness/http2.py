"""An HTTP/2 caller that takes no body until it says so."""

import socket
import ssl
import struct


class ClosedWindow:
    HEADERS, RESET, SETTINGS, WINDOW_UPDATE = 1, 3, 4, 8

    def __init__(self, port, authority, path):
        context = ssl.create_default_context(cafile=authority)
        context.set_alpn_protocols(["h2"])
        self._socket = context.wrap_socket(
            socket.create_connection(("127.0.0.1", port), timeout=30), server_hostname="localhost")
        self._reader = self._socket.makefile("rb")
        self._socket.sendall(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n")
        initial_window_size, end_stream_and_headers = 4, 5
        self._send(self.SETTINGS, 0, 0, struct.pack(">HI", initial_window_size, 0))
        # From HPACK's static table: GET, https, and the names :path and :authority.
        fields = b"\x82\x87\x04%c%b\x01\x09localhost" % (len(path), path.encode())
        self._send(self.HEADERS, end_stream_and_headers, 1, fields)

    def _send(self, kind, flags, stream, payload):
        self._socket.sendall(
            len(payload).to_bytes(3, "big") + struct.pack(">BBI", kind, flags, stream) + payload)

    def wait_for_frame(self, wanted):
        kind = None
        while kind != wanted:
            head = self._reader.read(9)
            assert len(head) == 9, "the connection has ended"
            self._reader.read(int.from_bytes(head[:3], "big"))
            kind = head[3]

    def open_window(self):
        self._send(self.WINDOW_UPDATE, 0, 1, struct.pack(">I", 1 << 20))

    def close(self):
        self._reader.close()
        self._socket.close()
