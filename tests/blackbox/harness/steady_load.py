"""Load that keeps its pace however slowly it is answered, on an event loop in the background."""

import asyncio
import random
import re
import threading
import time
from typing import NamedTuple

BROKEN = 0  # in place of a status: the connection failed, or no reply came


class Exchange(NamedTuple):
    sent: float
    done: float
    status: int


class BackgroundLoop:
    def __init__(self):
        self.loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self.loop.run_forever, daemon=True)
        self._thread.start()

    def start(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self.loop)

    def close(self):
        async def cancel_the_rest():
            tasks = asyncio.all_tasks() - {asyncio.current_task()}
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

        self.start(cancel_the_rest()).result()
        self.loop.call_soon_threadsafe(self.loop.stop)
        self._thread.join()
        self.loop.close()


class SteadyLoad:
    """`rate` GETs a second, at random moments, ports and paths, until `stop` or `seconds`.

    With `keys`, each request has one of them as its API key.
    """

    def __init__(self, background, ports, rate, seconds, paths=("/",), headers=None, seed=0,
                 keys=()):
        self.exchanges = []
        lines = "".join(f"{name}: {value}\r\n" for name, value in (headers or {}).items())
        key_lines = [f"X-API-Key: {key}\r\n" for key in keys] or [""]
        self._requests = [f"GET {path} HTTP/1.1\r\nHost: test\r\n{lines}{key}\r\n".encode()
                          for path in paths for key in key_lines]
        self._idle = {port: [] for port in ports}
        self._ends = time.monotonic() + seconds
        self._running = background.start(self._run(ports, rate, random.Random(seed)))

    def wait(self):
        self._running.result()
        return self.exchanges

    def stop(self):
        self._ends = 0
        return self.wait()

    async def _run(self, ports, rate, chance):
        due = time.monotonic()
        async with asyncio.TaskGroup() as requests:
            while (due := due + chance.expovariate(rate)) < self._ends:
                await asyncio.sleep(due - time.monotonic())
                requests.create_task(
                    self._exchange(chance.choice(ports), chance.choice(self._requests)))
        for _, writer in sum(self._idle.values(), []):
            writer.close()

    async def _connect(self, port):
        while self._idle[port]:
            reader, writer = self._idle[port].pop()
            if not reader.at_eof() and not reader.exception():
                return reader, writer
            writer.close()
        return await asyncio.open_connection("127.0.0.1", port)

    async def _exchange(self, port, request):
        sent, writer = time.monotonic(), None
        try:
            async with asyncio.timeout(10):
                reader, writer = await self._connect(port)
                writer.write(request)
                head = (await reader.readuntil(b"\r\n\r\n")).lower()
                await reader.readexactly(int(re.search(rb"content-length: (\d+)", head)[1]))
            status = int(head[9:12])
        except (OSError, asyncio.IncompleteReadError):
            status = BROKEN
        self.exchanges.append(Exchange(sent, time.monotonic(), status))
        if status != BROKEN and b"connection: close" not in head:
            self._idle[port].append((reader, writer))
        elif writer:
            writer.close()
