"""A lossless Ethernet switch for the guests, whose cables each have a set rate.

RoCE needs it lossless: docs/lab.md says what happens to rdma_cm otherwise.
"""

import asyncio
import threading
from contextlib import suppress
from dataclasses import dataclass

CABLE_BITS_PER_S = 8e6  # what two emulating cores sustain on every cable at once
SMALL_FRAME = 256  # acknowledgements skip the queue, so that the two directions are independent


@dataclass
class Cable:
    rail: int
    share: float = 1.0
    writer: asyncio.StreamWriter | None = None
    sending_until: float = 0.0
    receiving_until: float = 0.0


class Switch:
    def __init__(self):
        self.cables = {}
        self.servers = []
        self.loop = asyncio.new_event_loop()
        threading.Thread(target=self.loop.run_forever, daemon=True).start()

    def plug(self, socket_path, mac, rail):
        cable = self.cables[bytes.fromhex(mac.replace(":", ""))] = Cable(rail)
        server = asyncio.start_unix_server(lambda r, w: self.serve(cable, r, w), socket_path)
        self.servers.append(asyncio.run_coroutine_threadsafe(server, self.loop).result())
        return cable

    async def serve(self, cable, reader, writer):
        cable.writer = writer
        with suppress(asyncio.IncompleteReadError, ConnectionError):
            while True:
                length = await reader.readexactly(4)
                frame = await reader.readexactly(int.from_bytes(length, "big"))
                known = self.cables.get(frame[:6])
                for target in [known] if known else self.cables.values():
                    if target is not cable and target.rail == cable.rail and target.writer:
                        self.forward(length + frame, cable, target)
        cable.writer = None
        writer.close()

    def forward(self, frame, source, target):
        share = min(source.share, target.share)
        if share == 0:
            return
        if len(frame) < SMALL_FRAME:
            target.writer.write(frame)
            return
        start = max(self.loop.time(), source.sending_until, target.receiving_until)
        arrival = start + 8 * len(frame) / (CABLE_BITS_PER_S * share)
        source.sending_until = target.receiving_until = arrival
        self.loop.call_at(arrival, lambda: target.writer and target.writer.write(frame))

    def close(self):
        for server in self.servers:
            self.loop.call_soon_threadsafe(server.close)
