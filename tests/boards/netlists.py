"""Small netlists in Yosys's JSON, made by hand."""

import json

from iqflow.boards.flow.netlist import Netlist

CLOCK, OTHER_CLOCK = 2, 3


def cell(kind, parameters=(), **pins):
    """Returns a cell with one net at each of `pins`. Those named DO…, Q or Z are outputs."""
    return {
        "type": kind,
        "parameters": dict(parameters),
        "attributes": {},
        "port_directions": {pin: "output" if pin.startswith(("DO", "Q", "Z")) else "input" for pin in pins},
        "connections": {pin: [net] for pin, net in pins.items()},
    }


def netlist_of(folder, cells):
    """Returns a netlist with each of `cells` in a stage of its own. The net `clk` is `CLOCK`."""
    top = {
        "attributes": {"top": "1"},
        "ports": {"clk": {"bits": [CLOCK]}},
        "cells": {f"stage{number}/cell": each for number, each in enumerate(cells)},
        "netnames": {"clk": {"bits": [CLOCK]}},
    }
    (folder / "netlist.json").write_text(json.dumps({"modules": {"top": top}}))
    return Netlist(folder / "netlist.json")
