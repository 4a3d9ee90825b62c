"""A monitor's shell without its PLL and pins, which is what gets simulated."""

from amaranth import Cat, DomainRenamer, Module
from amaranth.lib import wiring

from iqflow.boards.monitor.link import MonitorLink
from iqflow.boards.monitor.runner import MonitorRunner
from iqflow.boards.monitor.spec import MonitorShellSpec
from iqflow.boards.shell.shell import add_register_bridge, join_link_and_runner, shell_ports


class MonitorShell(wiring.Component):
    """The host link and the runner around a monitor. Its ports are those of a `Shell`.

    `leds`, from the lowest: the monitor runs; it listens to the radio; changes with each request; samples of
    the radio were dropped; four bits of the number of records.
    """

    def __init__(self, spec: MonitorShellSpec) -> None:
        self._spec = spec
        super().__init__(shell_ports(spec.identity.radio_bits))

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.link = link = DomainRenamer("link")(MonitorLink(self._spec))
        m.submodules.runner = runner = MonitorRunner(self._spec)
        join_link_and_runner(m, self, link, runner)
        add_register_bridge(m, link, runner, self._spec.address_bits, self._spec.family)
        m.d.comb += self.leds.eq(
            Cat(link.control.run, runner.is_listening, link.activity, runner.has_dropped, link.events)
        )
        return m
