"""Edits of an ECP5 netlist."""

from collections import Counter

import pytest

from iqflow.boards.families.ecp5_netlist import (
    replicate_controls,
    replicate_handshakes,
    replicate_monitor_resets,
    replicate_selects,
)
from tests.boards.netlists import CLOCK, cell, netlist_of

CLEAR, AHEAD = 10, 11


@pytest.mark.parametrize(("block", "fan_outs"), [("sample_input", [12, 30, 48]), ("stage0", [90])])
def test_only_a_monitors_reset_is_replicated_and_for_each_block(tmp_path, block, fan_outs):
    netlist = netlist_of(tmp_path, [])
    sinks = {
        f"{'fft' if number < 60 else 'ddc'}/{number}": cell(
            "TRELLIS_FF", CLK=CLOCK, LSR=CLEAR, Q=100 + number
        )
        for number in range(90)
    }
    netlist.cells.update({f"{block}/clear": cell("TRELLIS_FF", CLK=CLOCK, DI=AHEAD, Q=CLEAR), **sinks})
    netlist.nets["last"] = {"bits": [200]}
    replicate_monitor_resets(netlist)
    resets = Counter(each["connections"]["LSR"][0] for each in sinks.values())
    assert sorted(resets.values()) == fan_outs
    drivers = {each["connections"]["Q"][0]: each["connections"] for each in netlist.cells.values()}
    assert all(drivers[net]["DI"] == [AHEAD] for net in resets)


def test_a_wide_words_enable_is_replicated_and_its_loop_keeps_the_original(tmp_path):
    netlist = netlist_of(tmp_path, [cell("LUT4", A=AHEAD, Z=CLEAR), cell("CCU2C", A0=CLEAR)])
    word = {f"fifo0/{n}": cell("TRELLIS_FF", CLK=CLOCK, CE=CLEAR, Q=100 + n) for n in range(144)}
    netlist.cells.update(word)
    netlist.nets["last"] = {"bits": [300]}
    replicate_controls(netlist)
    enables = Counter(each["connections"]["CE"][0] for each in word.values())
    luts = {
        each["connections"]["Z"][0]: each["connections"]["A"]
        for each in netlist.cells_of_type("LUT4").values()
    }
    assert list(enables.values()) == [48] * 3
    assert luts == {net: [AHEAD] for net in (CLEAR, *enables)}
    assert netlist.cells["stage1/cell"]["connections"]["A0"] == [CLEAR]


def test_a_wide_words_select_is_replicated_for_neighbouring_bits(tmp_path):
    netlist = netlist_of(tmp_path, [cell("TRELLIS_FF", CLK=CLOCK, DI=AHEAD, Q=CLEAR)])
    muxes = [cell("LUT4", A=CLEAR, B=100 + n * 7 % 144, Z=300 + n) for n in range(144)]
    netlist.cells.update({f"stage0/{n}": each for n, each in enumerate(muxes)})
    netlist.nets["last"] = {"bits": [500]}
    replicate_selects(netlist)
    pins = [each["connections"] for each in muxes]
    assert len({(each["A"][0], (each["B"][0] - 100) // 48) for each in pins}) == 3
    drivers = {
        it["connections"]["Q"][0]: it["connections"] for it in netlist.cells_of_type("TRELLIS_FF").values()
    }
    assert [drivers[net]["DI"] for net in {each["A"][0] for each in pins}] == [[AHEAD]] * 3


def test_each_end_of_a_handshake_gets_its_own_lut(tmp_path):
    netlist = netlist_of(tmp_path, [cell("LUT4", A=AHEAD, Z=CLEAR)])
    own, far = (cell("TRELLIS_FF", CLK=CLOCK, CE=CLEAR, Q=net) for net in (20, 21))
    netlist.cells.update({"stage0/own": own, "fifo0/far": far})
    netlist.nets["last"] = {"bits": [30]}
    replicate_handshakes(netlist)
    luts = {
        it["connections"]["Z"][0]: (name[:5], it["connections"]["A"])
        for name, it in netlist.cells_of_type("LUT4").items()
    }
    assert [luts[each["connections"]["CE"][0]] for each in (own, far)] == [
        ("stage", [AHEAD]),
        ("fifo0", [AHEAD]),
    ]
