"""The shell without its PLL and pins, which is what gets simulated."""

from amaranth import Cat, ClockDomain, DomainRenamer, Module
from amaranth.lib import wiring
from amaranth.lib.cdc import ResetSynchronizer
from amaranth.lib.wiring import In, Out

from iqflow.boards.shell.link import HostLink
from iqflow.boards.shell.register_bridge import RegisterBridge
from iqflow.boards.shell.runner import Runner
from iqflow.boards.shell.spec import ShellSpec
from iqflow.hw.family import Family
from iqflow.hw.rtl.axi_lite import attach_axi_lite


class Shell(wiring.Component):
    """The host link and the runner around a core. Its clocks need not be related; `reset` is asynchronous.

    `leds`, from the lowest: the self-test passed; it failed; changes with each request; the radio has
    dropped frames; four bits of the latest winning class.
    """

    def __init__(self, spec: ShellSpec) -> None:
        self._spec = spec
        super().__init__(shell_ports(spec.identity.radio_bits))

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.link = link = DomainRenamer("link")(HostLink(self._spec))
        m.submodules.runner = runner = Runner(self._spec)
        join_link_and_runner(m, self, link, runner)
        add_register_bridge(m, link, runner, self._spec.address_bits, self._spec.family)
        m.d.comb += self.leds.eq(
            Cat(link.passed, link.failed, link.activity, runner.has_dropped, runner.winner)
        )
        return m


def shell_ports(radio_bits: int) -> dict[str, wiring.Member]:
    """Returns a shell's ports, with those of a radio unless `radio_bits` is 0."""
    ports = {"core_clk": In(1), "link_clk": In(1), "reset": In(1)}
    ports |= {"uart_rx": In(1), "uart_tx": Out(1), "leds": Out(8)}
    if radio_bits:
        ports |= {"radio_clk": In(1), "radio_valid": In(1)}
        ports |= {"radio_i": In(radio_bits), "radio_q": In(radio_bits)}
    return ports


def join_link_and_runner(
    m: Module, shell: wiring.Component, link: wiring.Component, runner: wiring.Component
) -> None:
    """Adds a shell's two clock domains, and wires its link and its runner to each other and to its ports."""
    m.domains.sync = core = ClockDomain(local=True)
    m.domains.link = slow = ClockDomain("link", local=True)
    m.d.comb += [core.clk.eq(shell.core_clk), slow.clk.eq(shell.link_clk)]
    m.submodules.reset_release = ResetSynchronizer(shell.reset, domain="link")
    wiring.connect(m, link.control, runner.control)
    m.d.comb += [link.rx.eq(shell.uart_rx), shell.uart_tx.eq(link.tx)]
    if "radio_clk" in shell.signature.members:
        m.d.comb += [runner.radio_clk.eq(shell.radio_clk), runner.radio.valid.eq(shell.radio_valid)]
        m.d.comb += runner.radio.payload.eq(Cat(shell.radio_i, shell.radio_q))


def add_register_bridge(
    m: Module, link: wiring.Component, runner: wiring.Component, address_bits: int, family: Family
) -> None:
    """Lets the link reach the core's registers, if there are `address_bits`."""
    if address_bits:
        m.submodules.bridge = bridge = RegisterBridge(address_bits, family)
        wiring.connect(m, link.bridge, bridge.link)
        attach_axi_lite(m, bridge, runner)
