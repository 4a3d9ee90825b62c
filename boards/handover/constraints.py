"""The core's clock, in each tool's own language. A core has one clock and no exceptions."""

from iqflow.hw.family import ECP5, ICE40, Family

_NOTE = "# For the core on its own. Inside a design, the constraint on the clock that feeds it is enough.\n"


def constraints(top: str, family: Family, clock_mhz: float) -> dict[str, str]:
    """The text of each file. All get SDC; nextpnr's own format or Vivado's comes with it."""
    sdc = f"{_NOTE}create_clock -name clk -period {1000 / clock_mhz:.3f} [get_ports clk]\n"
    suffix, text = {
        ECP5: ("lpf", f'{_NOTE}FREQUENCY PORT "clk" {clock_mhz:.3f} MHZ;\n'),
        ICE40: ("pcf", f"{_NOTE}set_frequency clk {clock_mhz:.3f}\n"),
    }.get(family, ("xdc", sdc))
    return {f"{top}.sdc": sdc, f"{top}.{suffix}": text}
