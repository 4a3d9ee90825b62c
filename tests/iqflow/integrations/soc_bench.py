"""A cocotb test that talks to a LiteX SoC as litex_server does, over UARTBone, and stores what it read."""

import json
import os
import struct
from pathlib import Path

import cocotb
from cocotb.queue import Queue
from cocotb.triggers import Timer, with_timeout

CASE = json.loads(os.environ.get("IQFLOW_CASE", "{}"))
WRITE, READ = 1, 2


class Host:
    def __init__(self, dut):
        self.dut, self.received = dut, Queue()
        cocotb.start_soon(self._listen())

    async def _listen(self):
        while True:
            await self.dut.serial_tx.falling_edge
            await Timer(CASE["bit"] // 2, "step")
            value = 0
            for place in range(8):
                await Timer(CASE["bit"], "step")
                value |= int(self.dut.serial_tx.value) << place
            self.received.put_nowait(value)
            await Timer(CASE["bit"], "step")

    async def _send(self, command, name, payload=b""):
        for byte in struct.pack(">BBI", command, 1, CASE["csrs"][name] // 4) + payload:
            for place in range(11):
                self.dut.serial_rx.value = (byte << 1 | 3 << 9) >> place & 1
                await Timer(CASE["bit"], "step")

    async def write(self, name, value):
        await self._send(WRITE, name, struct.pack(">I", value))

    async def read(self, name):
        await self._send(READ, name)
        return int.from_bytes(
            [await with_timeout(self.received.get(), 100 * CASE["bit"], "step") for _ in range(4)]
        )


@cocotb.test()
async def run_the_radio_and_read_everything(dut):
    host, words = Host(dut), []
    await Timer(20 * CASE["bit"], "step")
    for name, value in CASE["writes"]:
        await host.write(name, value)
    dut.start.value = 1
    await dut.done.rising_edge
    while await host.read("iqflow_monitor_event_status") & 1:
        words.append(await host.read("iqflow_monitor_event_word"))
    csrs = {name: await host.read(name) for name in CASE["csrs"] if name.startswith("iqflow")}
    found = {"words": words, "csrs": csrs, "changed": int(dut.changed.value)}
    Path("found.json").write_text(json.dumps(found))
