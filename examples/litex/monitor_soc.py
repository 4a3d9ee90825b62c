"""A LiteX SoC with iqflow's monitor in a receive path like the LimeSDR Mini 2.0's, on a ULX3S.

    iqflow build air-fast --monitor --registers -o out
    python monitor_soc.py out soc

The radio's pins stand in for the LMS7002M, and the host reaches the CSRs over the UART, with litex_server.
In the LimeSDR's own gateware, these lines go into LimeTop, ahead of the one that adds `rxtx_top.rx_path`:

    self.iqflow = LimeMonitor(platform, "out", self.lms7002_top.source.clock_domain)
    self.rx_pipeline.add(self.iqflow)
"""

import argparse

from litex.build.generic_platform import IOStandard, Pins, Subsignal
from litex.build.lattice import LatticeECP5Platform
from litex.gen import LiteXModule
from litex.soc.cores.clock import ECP5PLL
from litex.soc.integration.builder import Builder
from litex.soc.integration.soc_core import SoCMini
from litex.soc.interconnect import axi, stream
from migen import Cat, ClockDomain, Constant
from migen.genlib.resetsync import AsyncResetSynchronizer

from iqflow.boards.catalog import find_board
from iqflow.integrations.litex_cores import LimeMonitor

SYS_HZ, RADIO_HZ = 77.5e6, 30.72e6  # The LimeSDR Mini 2.0's.


def ulx3s():
    """Returns the platform, with the pins that iqflow's own bitstreams use."""
    pins, standard = find_board("ulx3s").pins, IOStandard("LVCMOS33")

    def named(name, *sites):
        return Subsignal(name, Pins(*(pin.site for pin in sites)))

    radio, passed = pins.radio, [*pins.radio.i[12:], *pins.radio.q[12:]]
    samples = named("i", *radio.i[11::-1]), named("q", *radio.q[11::-1]), named("valid", radio.valid)
    io = [
        ("clk25", 0, Pins(pins.oscillator.site), standard),
        ("serial", 0, named("rx", pins.uart_rx), named("tx", pins.uart_tx), standard),
        ("radio", 0, named("clk", radio.clock), *samples, standard),
        ("onward", 0, Pins(*(pin.site for pin in passed)), standard),
    ]
    return LatticeECP5Platform("LFE5U-85F-6BG381C", io, toolchain="trellis")


class Clocks(LiteXModule):
    def __init__(self, platform):
        self.cd_sys, self.pll = ClockDomain("sys"), ECP5PLL()
        self.pll.register_clkin(oscillator := platform.request("clk25"), 25e6)
        self.pll.create_clkout(self.cd_sys, SYS_HZ)
        platform.add_period_constraint(oscillator, 1e9 / 25e6)


class MonitorSoC(SoCMini):
    def __init__(self, platform, clocks, folder, baudrate=1_000_000):
        self.crg = clocks
        super().__init__(platform, SYS_HZ, ident="iqflow monitor")
        self.add_uartbone(baudrate=baudrate)

        pads, self.cd_lms_rx = platform.request("radio"), ClockDomain("lms_rx")
        self.comb += self.cd_lms_rx.clk.eq(pads.clk)
        self.specials += AsyncResetSynchronizer(self.cd_lms_rx, clocks.cd_sys.rst)
        platform.add_period_constraint(pads.clk, 1e9 / RADIO_HZ)
        received, self.onward = (axi.AXIStreamInterface(64, clock_domain="lms_rx") for _ in range(2))
        below = Constant(0, 4)
        self.sync.lms_rx += [
            received.valid.eq(pads.valid),
            received.data.eq(Cat(below, pads.i, below, pads.q)),
        ]

        self.iqflow = LimeMonitor(platform, folder)
        self.rx_pipeline = stream.Pipeline(received, self.iqflow, self.onward)

        # In place of the USB path, the top bits of I and Q go to spare pins.
        self.comb += platform.request("onward").eq(Cat(self.onward.data[12:16], self.onward.data[28:32]))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", help="from `iqflow build --monitor --registers`")
    parser.add_argument("out", help="gets the gateware and csr.csv")
    parser.add_argument("--no-route", action="store_true", help="stop before Yosys and nextpnr")
    arguments, platform = parser.parse_args(), ulx3s()
    soc = MonitorSoC(platform, Clocks(platform), arguments.folder)
    builder = Builder(
        soc, output_dir=arguments.out, csr_csv=f"{arguments.out}/csr.csv", compile_software=False
    )
    builder.build(build_name="monitor_soc", run=not arguments.no_route)


if __name__ == "__main__":
    main()
